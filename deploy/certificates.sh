#!/bin/sh
# Writes ca.crt, tls.crt and tls.key for one Dask cluster into a new folder. They last a year.
# The authority's key is thrown away, so nobody can issue a further certificate that the cluster trusts.
set -eu
folder=${1:?usage: certificates.sh NEW_FOLDER}
umask 077
mkdir "$folder"
cd "$folder"
trap 'rm -f ca.key ca.srl tls.csr openssl.cnf' EXIT

cat > openssl.cnf <<END
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature, keyEncipherment
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
END

openssl req -config openssl.cnf -x509 -extensions authority -days 365 \
    -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=dask-mom-authority -out ca.crt
openssl req -config openssl.cnf \
    -newkey rsa:2048 -nodes -keyout tls.key -subj /CN=dask-mom -out tls.csr
openssl x509 -req -in tls.csr -extfile openssl.cnf -extensions member -days 365 \
    -CA ca.crt -CAkey ca.key -CAcreateserial -out tls.crt
