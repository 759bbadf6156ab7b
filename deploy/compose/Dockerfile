# Build it from the top of the repository: docker build -f deploy/compose/Dockerfile .
FROM python:3.11-slim-bookworm

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[live,postgres,agents,prices]' && rm -r /source

USER nobody
EXPOSE 8642
ENTRYPOINT ["teamwatch"]
