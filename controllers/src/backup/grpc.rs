//! As much of gRPC as two of etcd's calls need: an empty request, and a stream of replies.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use h2::{RecvStream, client::SendRequest};
use hyper::{HeaderMap, Request};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
    time::timeout,
};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

/// How much the server may send ahead. With that, a slow store slows etcd down, and fills no memory.
const WINDOW: u32 = 4 << 20;
const MESSAGE_LIMIT: usize = 4 << 20;
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// Not compressed, and of length 0.
const EMPTY_MESSAGE: [u8; 5] = [0; 5];

pub struct Channel {
    sender: SendRequest<Bytes>,
    /// Dropping the set ends the connection.
    _connection: JoinSet<()>,
}

pub struct Replies {
    body: RecvStream,
    headers: HeaderMap,
    received: BytesMut,
    framing: LengthDelimitedCodec,
}

fn broken(error: impl std::fmt::Display) -> String {
    format!("the connection to etcd broke: {error}")
}

async fn in_time<T>(reply: impl Future<Output = T>) -> Result<T, String> {
    let outcome = timeout(SILENCE_LIMIT, reply).await;
    outcome.map_err(|_| "etcd has stopped answering".into())
}

impl Channel {
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Self, String> {
        let mut settings = h2::client::Builder::new();
        settings
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        let (sender, connection) = settings.handshake(stream).await.map_err(broken)?;
        let mut tasks = JoinSet::new();
        // Each call reports a failure of the connection itself.
        tasks.spawn(async move { drop(connection.await) });
        Ok(Self {
            sender,
            _connection: tasks,
        })
    }

    pub async fn call(&self, method: &str) -> Result<Replies, String> {
        let request = Request::post(format!("https://localhost/{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let request = request.body(()).map_err(broken)?;
        let mut sender = self.sender.clone().ready().await.map_err(broken)?;
        let (reply, mut body) = sender.send_request(request, false).map_err(broken)?;
        body.send_data(Bytes::from_static(&EMPTY_MESSAGE), true)
            .map_err(broken)?;
        let (head, body) = in_time(reply).await?.map_err(broken)?.into_parts();
        let mut framing = LengthDelimitedCodec::builder();
        framing
            .length_field_offset(1)
            .max_frame_length(MESSAGE_LIMIT);
        Ok(Replies {
            body,
            headers: head.headers,
            received: BytesMut::new(),
            framing: framing.new_codec(),
        })
    }
}

impl Replies {
    /// `None` only once the server has said that the call has succeeded.
    pub async fn next<M: prost::Message + Default>(&mut self) -> Result<Option<M>, String> {
        loop {
            if let Some(message) = self.framing.decode(&mut self.received).map_err(broken)? {
                return M::decode(message.freeze()).map(Some).map_err(broken);
            }
            let Some(data) = in_time(self.body.data()).await? else {
                return self.end().await.map(|()| None);
            };
            let data = data.map_err(broken)?;
            self.received.extend_from_slice(&data);
            self.body
                .flow_control()
                .release_capacity(data.len())
                .map_err(broken)?;
        }
    }

    async fn end(&mut self) -> Result<(), String> {
        let trailers = in_time(self.body.trailers()).await?.map_err(broken)?;
        // A call that fails at once has no trailers apart from its headers.
        let fields = trailers.as_ref().unwrap_or(&self.headers);
        let text = |name| fields.get(name).and_then(|value| value.to_str().ok());
        match text("grpc-status") {
            Some("0") => Ok(()),
            _ => Err(format!(
                "etcd refused: {:.300}",
                text("grpc-message").unwrap_or("it gave no reason")
            )),
        }
    }
}
