FROM python:3.11-slim-bookworm

# For Avro, embeddings or jieba: docker compose build --build-arg EXTRAS=[avro,embeddings,jieba]
ARG EXTRAS=""

RUN --mount=target=/src pip install --no-cache-dir "/src${EXTRAS}" \
    && useradd --uid 10001 --user-group --create-home --home-dir /data stream-nb

ENV PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["stream-nb"]
CMD ["--help"]
