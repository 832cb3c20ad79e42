# Fits a model on a cluster that lives as long as the fit. Needs the Dask operator, and the secrets
# dask-tls and object-storage; see docs/deployment.md. Set the image and the runner's args.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: mom-fit
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &pod
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - name: tmp
          emptyDir: {}
        - name: tls
          secret: {secretName: dask-tls, defaultMode: 288}  # 0440
      containers:
        - name: runner
          image: &image registry.example.com/dask-mom:0.1.0
          command: [dask-mom]
          args:
            - fit
            - s3://example-bucket/sales/history
            - --target=price
            - --exclude=order_id
            - --output=s3://example-bucket/models/price.json
            - --wait-for-workers=2
            - --json
          env: &env
            - {name: DASK_CONFIG, value: /etc/dask-mom/tls.yaml}
            # In place of the operator's address, which is tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://mom-fit-scheduler:8786"}
            # All pods start at once, and the scheduler may still be pulling its image.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 300s}
          envFrom: &storage
            - secretRef: {name: object-storage}
          resources: &resources
            requests: {cpu: "2", memory: 2560Mi}
            limits: {memory: 2560Mi}
          securityContext: &container
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /run/tls, readOnly: true}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler]
              args:
                - --protocol=tls
                - --host=0.0.0.0
                - --port=8786
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              env: *env
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {memory: 1Gi}
              securityContext: *container
              volumeMounts: *mounts
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: mom-fit
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 2
        spec:
          automountServiceAccountToken: false
          securityContext: *pod
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              command: [dask, worker]
              args:
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=2
                - --memory-limit=2GiB
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              env: *env
              envFrom: *storage
              resources: *resources
              securityContext: *container
              volumeMounts: *mounts
---
# Whoever reaches a Dask scheduler can run code on it, so only the job's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mom-fit
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: mom-fit
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: mom-fit
