# Dask's settings for mutual TLS. DASK_CONFIG=/etc/dask-mom/tls.yaml turns them on in the image.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /run/tls/ca.crt
      scheduler: {cert: /run/tls/tls.crt, key: /run/tls/tls.key}
      worker: {cert: /run/tls/tls.crt, key: /run/tls/tls.key}
      client: {cert: /run/tls/tls.crt, key: /run/tls/tls.key}
