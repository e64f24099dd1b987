// Serves Hive's own metastore handler on loopback, over an in-memory Derby database. Hive's launcher
// would listen on every interface. Arguments: KEYTAB BUFFERED_PORT FRAMED_PORT, then a port for
// each of Kerberos's three levels of protection.

import java.io.File;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import javax.security.sasl.Sasl;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.*;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.shims.ShimLoader;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.thrift.TProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.*;
import org.apache.thrift.transport.layered.TFramedTransport;

public class Metastore {
  public static void main(String[] arguments) throws Exception {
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

    var login = new Configuration();
    login.set("hadoop.security.authentication", "kerberos");
    UserGroupInformation.setConfiguration(login);
    var kerberos = ShimLoader.getHadoopThriftAuthBridge().createServer(arguments[0], "hive/localhost@TEST");
    var levels = List.of("auth", "auth-int", "auth-conf");
    for (int at = 0; at < levels.size(); at++) {
      var sasl = kerberos.createTransportFactory(Map.of(Sasl.QOP, levels.get(at), Sasl.SERVER_AUTH, "true"));
      serve(arguments[3 + at], sasl, new ThriftHiveMetastore.Processor<>(handler));
    }
    serve(arguments[2], new TFramedTransport.Factory(), new TSetIpAddressProcessor<>(handler));
    serve(arguments[1], new TUGIContainingTransport.Factory(), new TUGIBasedProcessor<>(handler));
  }

  static void serve(String port, TTransportFactory transport, TProcessor processor) throws Exception {
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(port)));
    var options = new TThreadPoolServer.Args(socket).transportFactory(transport).processor(processor);
    new Thread(new TThreadPoolServer(options)::serve).start();
  }
}
