# In place of the public images, so that the test cluster pulls none. The context holds a Debian
# tree from debootstrap, and programs from conda-forge and Debian.

FROM scratch AS pause
COPY busybox /busybox
USER 65535:65535
ENTRYPOINT ["/busybox", "sleep", "inf"]

FROM scratch AS debian
COPY debian /
# A build trusts what its host trusts, as it must behind a proxy. Xet does not pass through one.
COPY ca-certificates.crt /opt/
ENV PATH=/opt/conda/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    PIP_CERT=/opt/ca-certificates.crt SSL_CERT_FILE=/opt/ca-certificates.crt HF_HUB_DISABLE_XET=1

FROM debian AS python
RUN --mount=source=micromamba,target=/micromamba --mount=type=cache,target=/mamba \
    /micromamba create --quiet --yes --root-prefix /mamba --prefix /opt/conda \
    --ssl-verify "$SSL_CERT_FILE" --channel conda-forge python=3.11 pip

# The newest pair of CPU builds that conda-forge has.
FROM python AS torch
RUN --mount=source=micromamba,target=/micromamba --mount=type=cache,target=/mamba \
    /micromamba install --quiet --yes --root-prefix /mamba --prefix /opt/conda \
    --ssl-verify "$SSL_CERT_FILE" --channel conda-forge \
    'pytorch=2.13.0=cpu*' 'torchvision=0.28.0=cpu*'

FROM debian AS postgresql
RUN --mount=source=micromamba,target=/micromamba --mount=type=cache,target=/mamba \
    /micromamba create --quiet --yes --root-prefix /mamba --prefix /opt/conda \
    --ssl-verify "$SSL_CERT_FILE" --channel conda-forge postgresql=17 \
    && useradd --uid 999 --user-group postgres

FROM debian AS seaweedfs
RUN --mount=source=micromamba,target=/micromamba --mount=type=cache,target=/mamba \
    /micromamba create --quiet --yes --root-prefix /mamba --prefix /opt/conda \
    --ssl-verify "$SSL_CERT_FILE" --channel conda-forge seaweedfs=4.18
