#!/bin/sh
# A scheduler with workers on other hosts, all under TLS. FOLDER is on shared storage, and holds the key and the address.
usage="usage: hosts.sh keys      FOLDER                                once
       hosts.sh scheduler FOLDER --host ADDRESS [DASK OPTIONS]  on one host
       hosts.sh worker    FOLDER --host ADDRESS [DASK OPTIONS]  on each worker's host
       hosts.sh gpus      FOLDER --host ADDRESS [DASK OPTIONS]  or there, one worker for each GPU
       hosts.sh run       FOLDER COUNTS -o OUT [OPTIONS]        anywhere; likewise call, update, validate, count and store
ADDRESS is that host's own name or address, on which it is to listen. Or give --interface NAME, such as ib0."
set -eu
[ $# -ge 2 ] || { echo "$usage" >&2; exit 2; }
role=$1
folder=$2
shift 2
key=$folder/key.pem
cert=$folder/cert.pem
address=$folder/scheduler.json

serve() {
    # Left to itself, Dask would listen on every network of this host.
    case " $* " in
    *" --host"[\ =][!\ ]* | *" --interface"[\ =][!\ ]* | *" --listen-address"[\ =][!\ ]*) ;;
    *) echo "error: Say where to listen, with --host ADDRESS or --interface NAME." >&2; exit 2 ;;
    esac
    # Dask's HTTP ports ask for no certificate, so they stay on loopback and have no pages.
    export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
    exec dask "$@" --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0 \
        --scheduler-file "$address" --tls-ca-file "$cert" --tls-cert "$cert" --tls-key "$key"
}

case $role in
keys)
    mkdir -m 700 "$folder"  # whoever can read the key can run code on the cluster
    exec openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=covmodel \
        -keyout "$key" -out "$cert" ;;
scheduler | worker) serve "$role" "$@" ;;
gpus) serve cuda worker --preload covmodel.blocks.dask_cuda_preload "$@" ;;
run | call | update | validate | count | store)
    exec covmodel "$role" --scheduler-file "$address" --tls-ca-file "$cert" --tls-cert "$cert" --tls-key "$key" "$@" ;;
*) echo "$usage" >&2; exit 2 ;;
esac
