FROM node:24-bookworm-slim AS build
WORKDIR /opt/lakewake
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json LICENSE ./
COPY src src
COPY assets assets
COPY config config
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund && rm -r src tsconfig.json
# More extensions than the standard four, such as "aws azure", and where they all come from.
ARG MORE_EXTENSIONS=""
ARG LAKEWAKE_EXTENSIONS=""
RUN mkdir home && HOME="$PWD/home" node dist/cli/bin.cjs extensions $MORE_EXTENSIONS && chmod -R a+rX home

FROM node:24-bookworm-slim
# DuckDB checks an object store's certificate against the system's authorities.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/* \
  && ln -s /opt/lakewake/dist/cli/bin.cjs /usr/local/bin/lakewake \
  && install -d -o 1000 -g 0 -m 775 /data
COPY --from=build /opt/lakewake /opt/lakewake
# DuckDB looks for its extensions under HOME.
ENV HOME=/opt/lakewake/home NODE_ENV=production LAKEWAKE_HTTP_LISTEN=:9464
USER 1000:1000
WORKDIR /data
# Batches spill here. It is all that a read-only root file system needs.
VOLUME /tmp
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=10s --start-period=20s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.LAKEWAKE_HTTP_LISTEN.split(':').pop()}/healthz`).then(({ ok }) => process.exit(ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["lakewake"]
CMD ["run"]
