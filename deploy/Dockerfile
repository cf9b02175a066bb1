# From the repository's root: docker build -f deploy/Dockerfile -t shardstorm .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
COPY --from=build /source/target/dist/shardstorm /usr/local/bin/
USER 10001
WORKDIR /tmp
ENTRYPOINT ["shardstorm"]
