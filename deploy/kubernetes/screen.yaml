# The nightly gate: learns from the recent deliveries, checks yesterday's against them, and splits
# its rows. Memory is constant, so one pod does it and nothing listens on a port. Needs the secret
# object-storage, and deliveries in folders named dt=DATE; see docs/deployment.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mom-screen
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      activeDeadlineSeconds: 14400
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # Wrong usage, too many outliers and bad files would be the same on a second try.
          - action: FailJob
            onExitCodes: {containerName: screen, operator: In, values: [2, 3, 4]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: tmp
              emptyDir: {}
          containers:
            - name: screen
              image: registry.example.com/dask-mom:0.1.0
              command: [sh, -euc]
              # Kubernetes turns $$ into $. exec lets the command receive SIGTERM.
              args:
                - |
                  sales=s3://example-bucket/sales/daily day=$$(date -u -d yesterday +%F)
                  results=s3://example-bucket/screening/$day
                  # The last 56 deliveries before that day, whichever days are missing.
                  recent=$$(python -c 'import sys, fsspec
                  store, today = fsspec.url_to_fs(sys.argv[1])
                  days = sorted(store.glob(today.rpartition("/")[0] + "/dt=*"))
                  print(*[store.unstrip_protocol(day) for day in days if day < today][-56:])
                  ' "$sales/dt=$day")
                  dask-mom screen $recent --save-model "$results/gate.json" >&2
                  exec dask-mom screen "$sales/dt=$day" --model "$results/gate.json" \
                    --clean "$results/clean/" --quarantine "$results/quarantine/" \
                    --report "$results/report.html" --id order_id --max-outlier-rate 0.01 --json
              env:
                - {name: DASK_NUM_WORKERS, value: "4"}  # threads
              envFrom:
                - secretRef: {name: object-storage}
              resources:
                requests: {cpu: "4", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
