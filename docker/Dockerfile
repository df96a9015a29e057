# Three images from one file. Build from the top of the checkout:
#     docker build -f docker/Dockerfile --target cuda -t gpucyto:cuda .
# The targets are cpu, cuda and rapids. CUDA comes from wheels, so the host needs only its driver.
# CUDA 13 has dropped the V100. For one, or for an older driver, add --build-arg CUDA=12.

FROM python:3.14-slim-trixie AS base
# The caches are under /tmp, which any user may write to, also where the image is read-only.
ENV NUMBA_CACHE_DIR=/tmp/gpucyto-cache/numba \
    CUPY_CACHE_DIR=/tmp/gpucyto-cache/cupy \
    CUDA_CACHE_PATH=/tmp/gpucyto-cache/cuda \
    MPLCONFIGDIR=/tmp/gpucyto-cache/matplotlib \
    PATH=/opt/gpucyto/bin:$PATH
RUN useradd --create-home --uid 1000 gpucyto && install -d -o gpucyto /data
COPY pyproject.toml README.md LICENSE /src/
COPY docker/install.sh /src/docker/
COPY kernels /src/kernels
COPY gpucyto /src/gpucyto
WORKDIR /data
ENTRYPOINT ["gpucyto"]
CMD ["doctor"]

FROM base AS cpu
RUN sh /src/docker/install.sh /opt/gpucyto anndata,dask
USER 1000

FROM base AS cuda
ARG CUDA=13
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN sh /src/docker/install.sh /opt/gpucyto "anndata,cuda$CUDA,dask-cuda"
USER 1000

FROM base AS rapids
ARG CUDA=13
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN sh /src/docker/install.sh /opt/gpucyto "cuml${CUDA#13},dask-cuda"
USER 1000
