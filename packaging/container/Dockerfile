# From the repository's root: docker build -f packaging/container/Dockerfile -t pybpf .

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/ scripts/
# git is for the commit that `pybpf --version` names.
RUN scripts/setup build && apt-get install --yes --no-install-recommends git
COPY . .
RUN make -j"$(nproc)" BUILD=/build /build/pybpf && strip /build/pybpf

FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates libbpf1 libcurl4 libdw1 libelf1 libevent-2.1-7 libinih1 libjansson4 \
        libunistring2 \
        liblzma5 libncursesw6 libssl3 libtinfo6 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/pybpf /usr/bin/pybpf
VOLUME /var/lib/pybpf
ENTRYPOINT ["/usr/bin/pybpf"]
CMD ["agent"]
