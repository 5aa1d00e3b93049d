//! A WebSocket's bytes. tungstenite reads; writing goes round it, so that a commit is framed once
//! and all its viewers send the same buffer, and so that an idle socket keeps no write buffer.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use artifactr_core::{
    Rejection,
    frame::{ServerFrame, close},
};
use bytes::{Buf, Bytes};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};
use tungstenite::{
    Error, Message,
    error::ProtocolError,
    protocol::{
        Role, WebSocketConfig, WebSocketContext,
        frame::{
            FrameHeader,
            coding::{Control, Data, OpCode},
        },
    },
};

use crate::{Delivery, Ended, http::WEBSOCKET, json};

const READ_BUFFER_BYTES: usize = 2048;
/// How long a slow client gets to take what is left, and to answer the close.
const CLOSE_WITHIN: Duration = Duration::from_secs(30);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Wire {
    pub input: Input,
    pub out: Out,
}

pub(super) struct Input {
    protocol: WebSocketContext,
    socket: ReadHalf<TokioIo<Upgraded>>,
}

/// A socket as tungstenite reads it. What tungstenite writes by itself, which is pongs, goes
/// nowhere: the session answers pings, so that nothing lands in the middle of another frame.
struct Polled<'a, 'b>(&'a mut ReadHalf<TokioIo<Upgraded>>, &'a mut Context<'b>);

impl io::Read for Polled<'_, '_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut bytes = ReadBuf::new(bytes);
        match Pin::new(&mut *self.0).poll_read(self.1, &mut bytes) {
            Poll::Ready(read) => read.map(|()| bytes.filled().len()),
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

impl io::Write for Polled<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Out {
    socket: WriteHalf<TokioIo<Upgraded>>,
    queue: VecDeque<Bytes>,
    /// Frames of this socket's own, which go after `queue`.
    own: Vec<u8>,
    bytes: usize,
}

/// How a socket ends.
pub(super) enum Close {
    With(u16, String),
    /// The connection is dead, so there is nobody to tell.
    Silently,
}

impl Close {
    pub fn new(code: u16, reason: impl Into<String>) -> Self {
        Self::With(code, reason.into())
    }
}

impl From<Rejection> for Close {
    fn from(rejection: Rejection) -> Self {
        let code = match rejection {
            Rejection::Unauthenticated { .. } => close::UNAUTHENTICATED,
            Rejection::Forbidden { .. } => close::FORBIDDEN,
            Rejection::Unavailable { .. } => close::UNAVAILABLE,
            _ => close::BAD_HELLO,
        };
        Self::new(code, rejection.message())
    }
}

impl From<Ended> for Close {
    fn from(ended: Ended) -> Self {
        match ended {
            Ended::TooSlow => Self::new(close::TOO_SLOW, ended.to_string()),
            Ended::GoingAway => Self::new(close::GOING_AWAY, ended.to_string()),
            Ended::Outage(outage) => crate::Error::from(outage).into_rejection().into(),
        }
    }
}

impl Wire {
    pub fn new(upgraded: Upgraded, max_bytes: usize) -> Self {
        let (read, socket) = tokio::io::split(TokioIo::new(upgraded));
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let mut input = Input { protocol: WebSocketContext::new(Role::Server, Some(config)), socket: read };
        input.limit(max_bytes);
        Self { input, out: Out { socket, queue: VecDeque::new(), own: Vec::new(), bytes: 0 } }
    }

    pub async fn close(mut self: Box<Self>, close: Close) {
        let Close::With(code, reason) = close else { return };
        // A client's own code is echoed, and must not make labels without end.
        let label = if matches!(code, 1000..1012 | 4400..4430) { code } else { 1000 };
        metrics::counter!("artifactr_socket_closes_total", "code" => label.to_string()).increment(1);
        let reason = &reason[..reason.floor_char_boundary(123)];
        self.out.push(OpCode::Control(Control::Close), &[&code.to_be_bytes(), reason.as_bytes()].concat());
        let send = async {
            while !self.out.is_empty() {
                self.out.write().await?;
            }
            self.out.socket.shutdown().await
        };
        // Closing with bytes unread would reset the connection, and the client might never see the code.
        let (read, mut nowhere) = (&mut self.input.socket, tokio::io::sink());
        let mut drain = std::pin::pin!(tokio::io::copy(read, &mut nowhere));
        tokio::select! {
            biased;
            _ = tokio::time::timeout(CLOSE_WITHIN, send) => drop(tokio::time::timeout(ANSWER_WITHIN, drain).await),
            _ = &mut drain => {}
        }
    }
}

impl Input {
    /// Sets the size past which a frame closes the socket.
    pub fn limit(&mut self, max_bytes: usize) {
        self.protocol
            .set_config(|config| (config.max_message_size, config.max_frame_size) = (Some(max_bytes), Some(max_bytes)));
    }

    /// The next message other than a close. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Message, Close> {
        let read = std::future::poll_fn(|cx| match self.protocol.read(&mut Polled(&mut self.socket, cx)) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            read => Poll::Ready(read),
        });
        match read.await {
            Ok(Message::Close(frame)) => Err(Close::new(frame.map_or(1000, |frame| frame.code.into()), "")),
            Ok(message) => Ok(message),
            Err(Error::Capacity(_)) => {
                let limit = self.protocol.get_config().max_message_size.unwrap_or_default();
                Err(Close::new(close::TOO_LARGE, format!("a frame is over the size limit of {limit} bytes")))
            }
            Err(Error::Utf8(_)) => Err(Close::new(close::NOT_TEXT, "a text frame is not UTF-8")),
            Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => Err(Close::Silently),
            Err(Error::Protocol(error)) => Err(Close::new(close::PROTOCOL_ERROR, error.to_string())),
            Err(_) => Err(Close::Silently),
        }
    }
}

impl Out {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// How many bytes wait to be written.
    pub fn backlog(&self) -> usize {
        self.bytes
    }

    pub fn frame(&mut self, frame: &ServerFrame) {
        self.push(OpCode::Data(Data::Text), json::to_text(frame).as_bytes());
    }

    pub fn control(&mut self, control: Control, payload: &[u8]) {
        self.push(OpCode::Control(control), payload);
    }

    pub fn deliver(&mut self, delivery: &Delivery) {
        match delivery {
            Delivery::Frame(frame) => self.frame(frame),
            Delivery::Events(events) => {
                let framed =
                    events.encoded(WEBSOCKET, |bytes, event| encode(bytes, OpCode::Data(Data::Text), &event.frame));
                self.seal();
                self.bytes += framed.len();
                self.queue.push_back(framed);
            }
        }
    }

    /// Writes as much as the socket takes in one go. Cancelling it loses nothing.
    pub async fn write(&mut self) -> io::Result<()> {
        self.seal();
        let slices: Vec<_> = self.queue.iter().take(64).map(|bytes| IoSlice::new(bytes)).collect();
        let mut written = self.socket.write_vectored(&slices).await?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.bytes -= written;
        while let Some(whole) = self.queue.pop_front_if(|bytes| bytes.len() <= written) {
            written -= whole.len();
        }
        match self.queue.front_mut() {
            Some(part) => part.advance(written),
            None => self.queue.shrink_to(4),
        }
        Ok(())
    }

    fn push(&mut self, opcode: OpCode, payload: &[u8]) {
        let before = self.own.len();
        encode(&mut self.own, opcode, payload);
        self.bytes += self.own.len() - before;
    }

    fn seal(&mut self) {
        if !self.own.is_empty() {
            self.queue.push_back(std::mem::take(&mut self.own).into());
        }
    }
}

fn encode(bytes: &mut Vec<u8>, opcode: OpCode, payload: &[u8]) {
    bytes.reserve(payload.len() + 10);
    let _ = FrameHeader { opcode, ..FrameHeader::default() }.format(payload.len() as u64, bytes);
    bytes.extend_from_slice(payload);
}
