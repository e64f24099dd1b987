//! Thrift's SASL transport, with the GSSAPI mechanism of RFC 4752.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use super::gssapi::Context;

/// The statuses of a negotiation's messages.
const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;
/// A Kerberos ticket is far smaller.
const MAX_TOKEN_BYTES: u64 = 1 << 20;

/// The bits by which a server offers Hadoop's `authentication`, `integrity` and `privacy`.
const PLAIN: u8 = 1;
const SIGNED: u8 = 2;
const ENCRYPTED: u8 = 4;

type Socket = BufReader<TcpStream>;

pub(super) struct Session {
    context: Context,
    layer: u8,
}

impl Session {
    /// Takes the strongest protection that the server offers. The error ends in a remedy.
    pub(super) fn negotiate(
        socket: &mut Socket,
        service: &str,
        host: &str,
    ) -> Result<Self, String> {
        let mut context = Context::new(&format!("{service}@{host}"))?;
        let (mut token, mut is_established) = context.step(&[]).map_err(|cause| {
            format!("no ticket for {service}/{host} ({cause}); run kinit, and check hive.kerberos-service-name and the host in the uri")
        })?;
        let mut talk = || {
            send(socket, START, b"GSSAPI")?;
            while !is_established {
                (token, is_established) =
                    context.step(&ask(socket, &token, OK)?).map_err(io::Error::other)?;
            }
            let (offer, _) = context.unwrap(&ask(socket, &token, OK)?).map_err(io::Error::other)?;
            let layer = [ENCRYPTED, SIGNED, PLAIN]
                .into_iter()
                .find(|layer| offer.first().is_some_and(|offered| offered & layer != 0));
            let layer =
                layer.ok_or_else(|| io::Error::other("the server offers no known protection"))?;
            // The rest is the size of the largest message that we take, which only a protected one has.
            let size = if layer == PLAIN { 0 } else { 0xff };
            let choice =
                context.wrap(&[layer, size, size, size], false).map_err(io::Error::other)?;
            ask(socket, &choice, COMPLETE).map(|_| layer)
        };
        let layer = talk().map_err(|cause: io::Error| {
            format!("the server did not accept the ticket ({cause}); check that it uses Kerberos, or run kinit again")
        })?;
        Ok(Self { context, layer })
    }

    /// Sends one message and returns the reply, which may have `most` bytes.
    pub(super) fn call(
        &mut self,
        socket: &mut Socket,
        request: &[u8],
        most: u64,
    ) -> io::Result<Vec<u8>> {
        let is_encrypted = self.layer == ENCRYPTED;
        let frame = match self.layer {
            PLAIN => request.to_vec(),
            _ => self.context.wrap(request, is_encrypted).map_err(io::Error::other)?,
        };
        socket.get_mut().write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat())?;
        let frame = read_frame(socket, most)?;
        if self.layer == PLAIN {
            return Ok(frame);
        }
        match self.context.unwrap(&frame).map_err(io::Error::other)? {
            (_, false) if is_encrypted => {
                Err(io::Error::other("the server's reply was not encrypted as agreed"))
            }
            (reply, _) => Ok(reply),
        }
    }
}

fn send(socket: &mut Socket, status: u8, payload: &[u8]) -> io::Result<()> {
    socket
        .get_mut()
        .write_all(&[&[status], &(payload.len() as u32).to_be_bytes()[..], payload].concat())
}

/// One round of the negotiation. Any other status than the `expected` one comes with the server's reason.
fn ask(socket: &mut Socket, payload: &[u8], expected: u8) -> io::Result<Vec<u8>> {
    send(socket, OK, payload)?;
    let mut status = [0];
    socket.read_exact(&mut status)?;
    let reply = read_frame(socket, MAX_TOKEN_BYTES)?;
    match status == [expected] {
        true => Ok(reply),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&reply).chars().take(200).collect::<String>(),
        )),
    }
}

fn read_frame(socket: &mut Socket, most: u64) -> io::Result<Vec<u8>> {
    let (mut length, mut frame) = ([0; 4], Vec::new());
    socket.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    if length > most {
        return Err(io::Error::other(format!(
            "a frame of {length} bytes is over the limit of {most}"
        )));
    }
    match socket.take(length).read_to_end(&mut frame)? as u64 == length {
        true => Ok(frame),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
