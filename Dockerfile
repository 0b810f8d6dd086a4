# The build runs on the builder's own platform and cross-compiles, which needs no emulator without cgo.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags disable_grpc_modules -trimpath -ldflags='-s -w' \
    -o /out/icefence ./cmd/icefence \
    && mkdir /out/state

# This base has root certificates, time zones and /tmp, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/icefence /usr/local/bin/icefence
COPY LICENSE /usr/share/doc/icefence/
# A new volume for --dir, --index-dir or --raft-dir takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/state /var/lib/icefence
WORKDIR /var/lib/icefence
# By number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# The ports of --http and --raft-listen in deploy/.
EXPOSE 7000 8080
ENTRYPOINT ["/usr/local/bin/icefence"]
CMD ["--help"]
