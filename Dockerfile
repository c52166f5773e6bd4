FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
# Such as kafka,snowflake.
ARG EXTRAS=""
RUN python -m venv /opt/hopwatch && /opt/hopwatch/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
# git is for proposing contracts, and Graphviz's wheel needs the libraries. Versions follow the base image's.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends git openssh-client libglib2.0-0 libx11-6 libxext6 libxrender1 && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --uid 10001 --no-log-init --home-dir /data hopwatch && install -d -o hopwatch -g hopwatch /data
COPY --from=build /opt/hopwatch /opt/hopwatch
ENV PATH=/opt/hopwatch/bin:$PATH \
    HOPWATCH_DB=sqlite:////data/hopwatch.db \
    HOPWATCH_HOST=0.0.0.0 \
    HOPWATCH_PORT=5000
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 5000
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['HOPWATCH_PORT']), timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["hopwatch"]
CMD ["serve"]
