# The build needs about 10 GB of memory, most of it for the AWS SDK.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --bin fleetnode && cp target/release/fleetnode /fleetnode

# glibc, libgcc and CA certificates of the same Debian release; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="fleetnode" org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/fleetnode/LICENSE
COPY --from=build /fleetnode /usr/local/bin/fleetnode
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/fleetnode"]
