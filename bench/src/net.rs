//! HTTP/1.1 and WebSocket, cut down to what the work needs. A general client costs more for each
//! request than the servers do, and on a small machine would be what is measured.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub struct Conn {
    stream: TcpStream,
    pub buffer: BytesMut,
    out: Vec<u8>,
}

pub struct Head {
    pub status: u16,
    /// `None` if the body is chunked.
    length: Option<usize>,
}

impl Conn {
    pub async fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: BytesMut::new(), out: Vec::new() })
    }

    /// Reads more into the buffer.
    pub async fn fill(&mut self, room: usize) -> Result<()> {
        self.buffer.reserve(room);
        ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server closed the connection");
        Ok(())
    }

    /// Sends a request and reads the head of its response. `headers` are whole lines.
    pub async fn begin(&mut self, method: &str, path: &str, headers: &str, body: &[u8]) -> Result<Head> {
        use std::io::Write;
        self.out.clear();
        write!(
            self.out,
            "{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n{headers}\r\n",
            body.len()
        )?;
        self.out.extend_from_slice(body);
        self.stream.write_all(&self.out).await?;
        loop {
            let mut fields = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut fields);
            if let httparse::Status::Complete(end) = response.parse(&self.buffer)? {
                let field = |name: &str| response.headers.iter().find(|field| field.name.eq_ignore_ascii_case(name));
                let length =
                    field("content-length").and_then(|field| std::str::from_utf8(field.value).ok()?.parse().ok());
                let head = Head {
                    status: response.code.unwrap_or(0),
                    length: length.or(field("transfer-encoding").is_none().then_some(0)),
                };
                self.buffer.advance(end);
                return Ok(head);
            }
            self.fill(2048).await?;
        }
    }

    /// Makes a request that must succeed, and returns its body.
    pub async fn request(&mut self, method: &str, path: &str, headers: &str, body: &[u8]) -> Result<Bytes> {
        let head = self.begin(method, path, headers, body).await?;
        let body = match head.length {
            Some(length) => self.take(length).await?,
            None => self.chunks().await?,
        };
        ensure!(
            head.status < 300,
            "{method} {path}: {} {}",
            head.status,
            String::from_utf8_lossy(&body[..body.len().min(400)])
        );
        Ok(body)
    }

    async fn chunks(&mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        loop {
            match httparse::parse_chunk_size(&self.buffer).ok().context("a chunk has no size")? {
                httparse::Status::Complete((start, size)) => {
                    body.extend_from_slice(&self.take(start + size as usize + 2).await?[start..][..size as usize]);
                    if size == 0 {
                        return Ok(body.into());
                    }
                }
                httparse::Status::Partial => self.fill(65536).await?,
            }
        }
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        while self.buffer.len() < length {
            self.fill(length - self.buffer.len()).await?;
        }
        Ok(self.buffer.split_to(length).freeze())
    }

    pub async fn upgrade(&mut self, path: &str, headers: &str) -> Result<()> {
        let upgrade = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
                       sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\nsec-websocket-protocol: artifactr.v1\r\n";
        let status = self.begin("GET", path, &[headers, upgrade].concat(), b"").await?.status;
        ensure!(status == 101, "the upgrade was answered with {status}");
        Ok(())
    }

    /// Sends a text frame. Its mask is zero, which leaves the payload as it is.
    pub async fn send(&mut self, text: &[u8]) -> Result<()> {
        self.frame(0x81, text).await
    }

    async fn frame(&mut self, first_byte: u8, payload: &[u8]) -> Result<()> {
        self.out.clear();
        match payload.len() {
            short @ ..=125 => self.out.extend([first_byte, 0x80 | short as u8]),
            medium @ ..65536 => self.out.extend([first_byte, 0xfe].into_iter().chain((medium as u16).to_be_bytes())),
            long => self.out.extend([first_byte, 0xff].into_iter().chain((long as u64).to_be_bytes())),
        }
        self.out.extend([0; 4]);
        self.out.extend_from_slice(payload);
        Ok(self.stream.write_all(&self.out).await?)
    }

    /// The next frame of this type. Both servers that speak the protocol write the type of all but events first.
    pub async fn receive(&mut self, wanted: &str) -> Result<Bytes> {
        loop {
            let (start, length) = match self.buffer[..] {
                [_, short @ ..=125, ..] => (2, usize::from(short)),
                [_, 126, high, low, ..] => (4, usize::from(u16::from_be_bytes([high, low]))),
                [_, 127, ..] if self.buffer.len() >= 10 => (10, (&self.buffer[2..]).get_u64() as usize),
                _ => (usize::MAX, 0),
            };
            if self.buffer.len() < start.saturating_add(length) {
                self.fill(length.max(if self.buffer.capacity() > 0 { 16384 } else { 2048 })).await?;
                continue;
            }
            let payload = &self.buffer[start..start + length];
            match self.buffer[0] & 0x0f {
                1 if payload.strip_prefix(br#"{"type":""#).is_some_and(|rest| rest.starts_with(wanted.as_bytes())) => {
                    return Ok(self.buffer.split_to(start + length).freeze().slice(start..));
                }
                8 => anyhow::bail!("the socket was closed: {}", String::from_utf8_lossy(payload)),
                9 => {
                    let payload = payload.to_vec();
                    self.frame(0x8a, &payload).await?;
                }
                _ => {}
            }
            self.buffer.advance(start + length);
        }
    }
}
