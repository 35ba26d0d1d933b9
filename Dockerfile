# docker build -t lockstep .
# docker run --gpus all -v "$PWD:/data" lockstep train config.yaml
FROM debian:12 AS build
COPY . /src
RUN /src/scripts/wheel

# CUDA comes with torch, and the driver from the host.
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv ca-certificates && rm -rf /var/lib/apt/lists
COPY --from=build /src/dist /dist
RUN python3 -m venv /opt/lockstep && /opt/lockstep/bin/pip install --no-cache-dir /dist/*.whl
ENV PATH=/opt/lockstep/bin:$PATH
WORKDIR /data
ENTRYPOINT ["lockstep"]
