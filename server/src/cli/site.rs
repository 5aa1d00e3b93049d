//! `--static`: a folder of public files.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    middleware::map_request_with_state,
};
use tower_http::services::{ServeDir, ServeFile};

pub(super) fn serve(dir: &Path) -> Router {
    let files = ServeDir::new(dir).fallback(ServeFile::new(dir.join("index.html")));
    Router::new().fallback_service(files).layer(map_request_with_state(dir.to_owned(), only_public))
}

/// The library keeps paths inside the folder, but follows links out of it, and serves such files as `.env`.
async fn only_public(State(dir): State<PathBuf>, request: Request) -> Result<Request, StatusCode> {
    let path = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy().into_owned();
    let is_hidden = path.split(['/', '\\']).any(|name| name.starts_with('.') && name != ".well-known");
    let named = path.split('/').filter(|name| !name.is_empty()).fold(dir.clone(), |file, name| file.join(name));
    let leads_out = move || {
        let choices = [named.join("index.html"), named, dir.join("index.html")];
        let served = choices.iter().flat_map(|file| file.canonicalize()).find(|file| !file.is_dir());
        served.is_some_and(|file| !dir.canonicalize().is_ok_and(|dir| file.starts_with(dir)))
    };
    if is_hidden || tokio::task::spawn_blocking(leads_out).await.unwrap_or(true) {
        return Err(StatusCode::NOT_FOUND);
    }
    Ok(request)
}

/// Anyone can read what is in the folder, so the server's own files must not be.
pub(super) fn check(dir: &Path, private: impl Iterator<Item = PathBuf>) -> anyhow::Result<()> {
    let served = dir
        .canonicalize()
        .ok()
        .filter(|dir| dir.is_dir())
        .with_context(|| format!("--static names {}, which is no folder", dir.display()))?;
    for file in private {
        let folder = std::path::absolute(&file)?.parent().and_then(|folder| folder.canonicalize().ok());
        ensure!(
            !folder.is_some_and(|folder| folder.starts_with(&served)),
            "--static would serve {} to anyone; name a folder that holds only public files",
            file.display()
        );
    }
    Ok(())
}
