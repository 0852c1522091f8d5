#!/usr/bin/env bash
# A one-node Slurm for the tests: `start.sh accounting|no-accounting`.
# It runs as the first process of namespaces of its own (tests/slurm_cluster.py), so it has no network but
# loopback, changes none of the machine's files, and ends as a whole when its input closes.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Only for the tests' namespaces." >&2; exit 2; }
exec 3>&1 1>&2

retry() {
    for _ in {1..300}; do "$@" &>/dev/null && return; sleep 0.2; done
    "$@"
}

hostname localhost
ip link set lo up
# The resolver ignores IPv4 until an address other than 127.0.0.1 exists.
ip address add 127.1.0.1/8 dev lo
for folder in /run /etc/slurm /etc/munge /var/lib/munge; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mkdir -p /run/munge /run/slurm/{state,spool}
cp "$(dirname "$0")/slurm.conf" /etc/slurm/
mknod /run/slurm/gpu c 1 3
echo "Name=gpu Type=mock File=/run/slurm/gpu" >/etc/slurm/gres.conf

mungekey
munged --foreground &
retry munge --no-input

if [[ $1 == accounting ]]; then
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageTRES=gres/gpu \
        AccountingStoreFlags=job_comment >>/etc/slurm/slurm.conf
    (umask 077 && printf '%s\n' DbdHost=localhost CommunicationParameters=NoInAddrAny \
        StorageType=accounting_storage/mysql StorageHost=127.0.0.1 StorageUser=root \
        >/etc/slurm/slurmdbd.conf)
    database=(--no-defaults --user=root --datadir=/run/database)
    mariadb-install-db "${database[@]}" --auth-root-authentication-method=normal
    mariadbd "${database[@]}" --bind-address=127.0.0.1 --socket=/run/database.sock &
    retry mariadb --no-defaults --socket=/run/database.sock --execute=status
    slurmdbd -D &
    retry sacctmgr --immediate add cluster loopback
    sacctmgr --immediate add account 0042
    sacctmgr --immediate add user root account=0042
fi

slurmctld -D &
slurmd -D &
retry bash -c 'sinfo --noheader --states=idle --format=%N | grep localhost'
echo ready >&3
read -r || true
