# Built from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11.14-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/remit \
    && /opt/remit/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source[analysis,guardrails,notifications,research]"

FROM python:3.11.14-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap libseccomp2 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --home-dir /var/lib/remit remit \
    && install -d -o remit -g remit -m 700 /var/lib/remit
COPY --from=build /opt/remit /opt/remit
ENV PATH=/opt/remit/bin:$PATH REMIT_HOME=/var/lib/remit
USER 10001:10001
WORKDIR /team
ENTRYPOINT ["remit"]
CMD ["--help"]
