//! Accepting connections, with a bound on how long each may stall.

use std::time::Duration;

use axum::{Extension, Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;

use super::guard::OnLoopback;
use crate::Server;

/// A client that takes no bytes for this long is dropped.
const WRITE_STALL: Duration = Duration::from_secs(30);
/// How long a connection may take over a request's head, or sit idle between requests. It is
/// longer than load balancers' usual 60 s, so that they close first.
const REQUEST_WITHIN: Duration = Duration::from_secs(75);

impl Server {
    /// Serves `router`, which is [`router`](Self::router) or holds it, until `stop` resolves, and
    /// then [shuts down](Self::shutdown). Unlike `axum::serve` it turns Nagle's algorithm off,
    /// drops clients that stall, and on loopback refuses other host names.
    pub async fn serve(&self, mut listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
        let on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
        let router = if on_loopback { router.layer(Extension(OnLoopback)) } else { router };
        let accept = async {
            loop {
                let (stream, _) = Listener::accept(&mut listener).await;
                self.node.tasks.spawn(self.clone().serve_connection(stream, router.clone()));
            }
        };
        tokio::select! {
            () = stop => {}
            () = accept => {}
        }
        drop(listener);
        self.shutdown().await;
    }

    async fn serve_connection(self, stream: TcpStream, router: Router) {
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(WRITE_STALL));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(REQUEST_WITHIN);
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));
        let mut connection = std::pin::pin!(connection.with_upgrades());
        // A token of its own, so that polling it takes no lock that other connections share.
        if self.node.draining.child_token().run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
