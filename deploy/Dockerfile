# From the repository's root:
#   docker build -f deploy/Dockerfile --target worker -t beamtok-worker .
#   docker build -f deploy/Dockerfile --target template --build-arg LAUNCHER=... -t beamtok-template .
# Both versions must be those of the machine that launches the jobs.
ARG PYTHON=3.14
ARG BEAM=2.79.0
# For the template: the address of Google's image python314-template-launcher-base.
ARG LAUNCHER=scratch

FROM ${LAUNCHER} AS launcher

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS worker
ARG BEAM
# Libraries decide ids and bytes, so these versions must be the launcher's too.
ARG CONSTRAINTS=constraints.txt
COPY ${CONSTRAINTS} /tmp/beamtok/constraints.txt
COPY pyproject.toml README.md LICENSE /tmp/beamtok/
COPY beamtok /tmp/beamtok/beamtok
RUN pip install --no-cache-dir --constraint /tmp/beamtok/constraints.txt \
        "/tmp/beamtok[dataflow,s3,hf]" "apache-beam==${BEAM}" \
    && rm -r /tmp/beamtok
# Kernels are compiled for each worker's own processor, on first use.
ENV BEAMTOK_CACHE_DIR=/tmp/beamtok-cache
# Or else each worker first makes an environment under /opt, where only root may write.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

FROM worker AS template
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY deploy/dataflow/template.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/template.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]
