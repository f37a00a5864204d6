# Any base with Python 3.14 will do: the torch wheels bring their own CUDA libraries.
ARG BASE=python:3.14-slim-trixie
FROM ${BASE}

# Pyxis and NVIDIA's container runtime mount the host's driver only into an image that sets these.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY docker/requirements.txt /opt/requirements.txt
RUN python3.14 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --requirement /opt/requirements.txt

COPY . /opt/oodcast
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps /opt/oodcast

ENV PATH=/opt/venv/bin:$PATH
CMD ["oodcast", "--help"]
