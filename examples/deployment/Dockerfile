# Build it from the top of the repository. Your own would install durable-graph from its git URL.
FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir "/source[otel,web]" && useradd --create-home app
COPY examples/orders /home/app/orders
USER app
WORKDIR /home/app/orders
ENV DURABLE_LOG_FORMAT=json DURABLE_HEALTH_PORT=8080
HEALTHCHECK CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://localhost:8080')"]
# The exec form, so that the worker itself gets SIGTERM.
CMD ["durable-worker", "shop:app"]
