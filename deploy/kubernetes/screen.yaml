# The nightly gate: checks a delivery's files and rows against a saved model, and splits the rows.
# That is one read in constant memory, so one pod does it and nothing listens on a port. Needs the
# secret object-storage; see docs/deployment.md. Load clean.parquet only once the job has succeeded.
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
                  results=s3://example-bucket/screening/$$(date -u +%F)
                  exec dask-mom screen s3://example-bucket/sales/latest \
                    --model s3://example-bucket/models/price.json --id order_id \
                    --clean "$results/clean.parquet" --quarantine "$results/quarantine.parquet" \
                    --report "$results/report.html" \
                    --fail-on-findings --max-outlier-rate 0.01 --json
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
