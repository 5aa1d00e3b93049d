# The server. CI does not build this file.
#
#   docker build -t artifactr .
#   docker run -d --name artifactr -p 127.0.0.1:7400:7400 -v artifactr:/data --stop-timeout 60 artifactr
#   docker exec artifactr artifactr token --user alice
#
# /data holds the SQLite database, the signing secret, and artifactr.toml if you put one there.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p artifactr

FROM debian:bookworm-slim
# The certificates are for models, identity providers and PostgreSQL over TLS.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home artifactr \
    && install -d -o artifactr -g artifactr /data
COPY --from=build /source/target/release/artifactr /usr/local/bin/artifactr
USER 10001
WORKDIR /data
VOLUME /data
ENV ARTIFACTR_LISTEN=0.0.0.0:7400
EXPOSE 7400
ENTRYPOINT ["artifactr"]
CMD ["serve"]
