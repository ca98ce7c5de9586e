FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/evaltrail \
 && /opt/evaltrail/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home evaltrail
COPY --from=build /opt/evaltrail /opt/evaltrail
ENV PATH=/opt/evaltrail/bin:$PATH EVALTRAIL_HOST=0.0.0.0
USER 10001:10001
EXPOSE 8700 8710 8720
ENTRYPOINT ["evaltrail"]
CMD ["--help"]
