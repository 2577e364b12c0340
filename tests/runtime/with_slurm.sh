#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm on 127.0.0.1, and stops that afterwards.
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
#
#   tests/runtime/with_slurm.sh sinfo
set -eo pipefail

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
# shellcheck disable=SC2329 # the trap calls it
stop_daemons() {
  scancel --user="$(id -un)" 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$state"
}
trap stop_daemons EXIT

read -r control_port node_port < <(python3 -c '
import socket
with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
    print(a.getsockname()[1], b.getsockname()[1])')

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=spkmi
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$control_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$state/control
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/control.pid
SlurmdPidFile=$state/node.pid
NodeName=node NodeAddr=127.0.0.1 NodeHostname=$(hostname -s) CPUs=$(nproc) RealMemory=8000
PartitionName=shared Nodes=node Default=YES State=UP
EOF

(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" >"$state/log" 2>&1 &
daemons+=($!)
sleep 1
slurmctld -D >>"$state/log" 2>&1 &
daemons+=($!)
slurmd -D -N node >>"$state/log" 2>&1 &
daemons+=($!)

for _ in $(seq 30); do
  if [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
cat "$state/log" >&2
echo "with_slurm.sh: Slurm did not start" >&2
exit 1
