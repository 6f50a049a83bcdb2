# The image of every step. Build it from the repository's root, or with `make images`.

# Debian or Ubuntu, with Python 3.11 or later as `python3` and its `pip`.
ARG BASE=python:3.11-slim-bookworm

# Apart, so that only a change to the dependencies themselves installs them again.
FROM $BASE AS requirements
COPY pyproject.toml constraints.txt /
# Keep the base's own torch and torchvision in place of the pinned ones, if not blank.
ARG KEEP_TORCH=""
RUN python3 -c "import tomllib; \
project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['postgresql'], sep='\n')" \
        > /requirements.txt \
    && if [ -n "$KEEP_TORCH" ]; then sed -i -E '/^torch(vision)?==/d' /constraints.txt; fi

FROM $BASE AS wheel
COPY pyproject.toml README.md /project/
COPY src /project/src
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /project

FROM $BASE
# rasterio's wheel leaves libexpat to the system.
RUN apt-get update && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home wildtally

# An index of CPU-only builds of torch. PyPI's build for x86-64 brings 4 GB of CUDA with it.
ARG TORCH_INDEX=""
COPY --from=requirements /requirements.txt /constraints.txt /opt/wildtally/
# pip compiles the bytecode, which a pod could neither write nor keep.
RUN cd /opt/wildtally \
    && if [ -n "$TORCH_INDEX" ]; then \
        pip install --no-cache-dir --constraint constraints.txt \
            --no-deps --index-url "$TORCH_INDEX" torch torchvision; \
    fi \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

# The encoders whose pretrained weights to carry, such as "resnet18.tv_in1k vgg16.tv_in1k".
# With any, the image never calls the hub. With none, a step fetches what it needs into /tmp.
ARG WEIGHTS=""
ARG CARRIED=${WEIGHTS:+/opt/wildtally/weights}
ENV HF_HUB_CACHE=${CARRIED:-/tmp/weights}
RUN if [ -n "$WEIGHTS" ]; then \
        HF_HOME=/tmp/hub HF_HUB_DISABLE_TELEMETRY=1 python3 -c "import sys, timm; \
[timm.create_model(name, pretrained=True) for name in sys.argv[1:]]" $WEIGHTS \
        && chmod -R a+rX "$HF_HUB_CACHE" && rm -rf /tmp/hub; \
    fi

COPY --from=wheel /wheel /opt/wildtally/
RUN pip install --no-cache-dir --no-deps /opt/wildtally/*.whl

# Nothing is written outside /tmp. USER is for clusters that choose another user id.
ENV HOME=/tmp USER=wildtally WILDTALLY_HOME=/tmp/wildtally \
    HF_HUB_OFFLINE=${WEIGHTS:+1} PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
CMD ["wildtally", "--help"]
