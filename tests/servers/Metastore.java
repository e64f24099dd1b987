// Serves Hive's own metastore handler on loopback, over an in-memory Derby database. Hive's launcher
// would listen on every interface. Arguments: BUFFERED_PORT FRAMED_PORT SASL_PORT

import java.io.File;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.*;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.thrift.TProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.*;
import org.apache.thrift.transport.layered.TFramedTransport;

public class Metastore {
  public static void main(String[] ports) throws Exception {
    Map.of(
            "javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll", "true",
            // The default pool's jar is not among PySpark's.
            "datanucleus.connectionPoolingType", "DBCP",
            "hive.metastore.schema.verification", "false",
            "hive.metastore.warehouse.dir", new File("warehouse").toURI().toString())
        .forEach(System::setProperty);
    var conf = new HiveConf();
    // Commits take locks, which need the transaction tables.
    TxnDbUtil.prepDb(conf);
    var handler = HiveMetaStore.newRetryingHMSHandler("metastore", conf, false);

    // No KDC is needed to be refused by the transport of a Kerberos-only server.
    var sasl = new TSaslServerTransport.Factory("GSSAPI", "hive", "localhost", Map.of(), callbacks -> {});
    serve(ports[2], sasl, new TSetIpAddressProcessor<>(handler));
    serve(ports[1], new TFramedTransport.Factory(), new TSetIpAddressProcessor<>(handler));
    serve(ports[0], new TUGIContainingTransport.Factory(), new TUGIBasedProcessor<>(handler));
  }

  static void serve(String port, TTransportFactory transport, TProcessor processor) throws Exception {
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(port)));
    var options = new TThreadPoolServer.Args(socket).transportFactory(transport).processor(processor);
    new Thread(new TThreadPoolServer(options)::serve).start();
  }
}
