# Any Debian or Ubuntu base with Python 3.11 or later will do: the torch wheels bring their own CUDA libraries.
ARG BASE=nvidia/cuda:13.0.0-base-ubuntu24.04
FROM ${BASE}

# The distribution keeps only the latest build of each package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY docker/requirements.txt /opt/requirements.txt
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --requirement /opt/requirements.txt

COPY . /opt/oodcast
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /opt/oodcast

ENV PATH=/opt/venv/bin:$PATH
CMD ["oodcast", "--help"]
