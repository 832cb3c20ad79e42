# A scheduler and two workers on a private network. No port is published: the command runs beside them.
#   export DATA=/path/to/tables RUN_AS=$(id -u):$(id -g)
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml run --rm dask-mom fit sales --target price -o model.json
name: dask-mom

x-common: &common
  image: dask-mom:0.1.0
  user: ${RUN_AS:-10001:10001}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ${DATA:?Set DATA to the folder that holds your tables}:/data
    - /tmp
  environment:
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    # These are passed on from your shell, where they are set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:

services:
  scheduler:
    <<: *common
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      dask scheduler --host 0.0.0.0 --port 8786
      --no-dashboard --dashboard-address 127.0.0.1:0
    restart: unless-stopped

  worker:
    <<: *common
    pull_policy: never  # the scheduler's build makes the image
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 2 --memory-limit 2GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    restart: unless-stopped
    deploy:
      replicas: 2
      resources:
        limits: {memory: 2560M}

  dask-mom:
    <<: *common
    pull_policy: never
    entrypoint: [dask-mom]
    command: [--help]
    depends_on: [worker]
    profiles: [command]  # keeps it out of `up`
