# From the repository's root: docker build -f deploy/Dockerfile -t edgesift .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/edgesift \
    && /opt/edgesift/bin/pip install --no-cache-dir --constraint /source/requirements/pinned.txt '/source[cloud]'

FROM python:3.11-slim
COPY --from=build /opt/edgesift /opt/edgesift
ENV PATH=/opt/edgesift/bin:$PATH ORT_DISABLE_TELEMETRY=1
USER 65532:65532
EXPOSE 50051
ENTRYPOINT ["edgesift"]
CMD ["serve", "/bundle", "--host", "0.0.0.0", "--tls", "/tls/tls.crt", "/tls/tls.key", "--tokens", "/tokens/tokens.db"]
