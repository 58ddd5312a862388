# shellcheck shell=sh
# The hosts driver's side on a host. The driver sends these functions, followed by a call of one.
#
# While the host is claimed, $claim holds:
#   marker      whose it is
#   error       why the last install or reset failed
#   attempted   the bootstrap data has begun to run, so the host needs a reset
#   result      done or failed
#   run/        /run/cluster-api, so that the sign of kubeadm's success outlasts a reboot
#   boot.sh     the commands for every boot
#   kept/       what the bootstrap data replaced
#   releasing   the owner has let go
#   reset       the boot in which the reset ended
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C HOME=/root
umask 022
state=/var/lib/refit-host
claim=$state/claim
unit=refit-host.service

decode() {
  printf %s "$1" | base64 -d
}

# Writes a file of the claim, whole and durably.
record() {
  printf '%s\n' "$2" >"$claim/new"
  sync "$claim/new"
  mv -f "$claim/new" "$claim/$1"
  sync "$claim"
}

is_busy() {
  activity=$(systemctl show --property=ActiveState --value $unit) || exit
  [ "$activity" != inactive ] && [ "$activity" != failed ]
}

is_of() {
  [ -d $claim ] && [ "$(cat $claim/marker)" = "$1" ]
}

unfitness() {
  if [ -e /etc/kubernetes/kubelet.conf ]; then
    echo 'it is a Kubernetes node already'
  fi
  for program in systemd-run containerd refit-agent; do
    command -v $program >/dev/null || echo "it has no $program"
  done
}

report() {
  if [ ! -d $claim ]; then
    cause=$(unfitness | head -n 1)
    if [ -n "$cause" ]; then echo "refit-host: unfit $cause"; else echo 'refit-host: free'; fi
    return
  fi
  # The job writes its result before it ends, so the unit is asked first.
  if is_busy; then stage=working; else stage=idle; fi
  [ ! -e $claim/result ] || stage=$(cat $claim/result)
  [ ! -e $claim/releasing ] || stage=releasing
  echo "refit-host: claimed $(cat $claim/marker) $stage $(head -c 500 $claim/error 2>/dev/null)"
}

# Does one thing under the lock, and says what the host is then.
answer() {
  install -d -m 0700 $state
  exec 9<$state
  flock 9
  "$@"
  report
}

claim() {
  [ ! -d $claim ] && [ -z "$(unfitness)" ] || return 0
  mkdir -p $state/new
  echo "$1" >$state/new/marker
  sync $state/new/marker
  mv -T $state/new $claim
  sync $state
}

detach() {
  decode "$1" >$claim/job.sh
  systemd-run --quiet --collect --unit=$unit --property=KillMode=process \
    /bin/sh -c "exec sh $claim/job.sh >>$claim/log 2>&1"
}

start() {
  if is_of "$1" && ! is_busy && [ ! -e $claim/result ] && [ ! -e $claim/releasing ]; then
    detach "$2"
  fi
}

release() {
  is_of "$1" || return 0
  if [ ! -e $claim/releasing ]; then
    record releasing ''
    if is_busy; then systemctl kill --signal=KILL $unit || true; fi
    rm -f $claim/error
  fi
  if is_busy; then
    return 0
  elif [ -e $claim/attempted ] && [ ! -e $claim/reset ]; then
    detach "$3"
  elif [ -e $claim/attempted ] && $2 && [ "$(cat $claim/reset)" = "$(cat /proc/sys/kernel/random/boot_id)" ]; then
    # The delay lets the answer out.
    systemd-run --quiet --collect --unit=$unit /bin/sh -c 'sleep 2; systemctl reboot'
  else
    rm -rf $state/old
    mv -T $claim $state/old
    sync $state
    rm -rf $state/old
  fi
}

# The rest runs detached.

# Runs a command whose output holds no secret. If it fails, the job ends and the driver hears its last line.
must() {
  if said=$("$@" 2>&1); then return; fi
  printf '%s\n' "$said"
  # kubeadm ends with a hint about its own flags.
  record error "$(printf '%s\n' "$said" | grep -v -e '--v=5' | tail -n 1)"
  exit 1
}

# Remembers a file or folder as it is, or that there is none, unless it is remembered already.
keep() {
  entry=$claim/kept/$(printf %s "$1" | sha256sum | cut -c -32)
  [ ! -e "$entry" ] || return 0
  rm -rf $claim/keeping
  mkdir -p $claim/keeping $claim/kept
  printf %s "$1" >$claim/keeping/path
  [ ! -e "$1" ] || cp -aT "$1" $claim/keeping/content
  sync -f $claim
  mv -T $claim/keeping "$entry"
}

put_back() {
  for entry in "$claim"/kept/*; do
    [ -e "$entry" ] || continue
    path=$(cat "$entry/path")
    if mountpoint -q "$path"; then find "$path" -mindepth 1 -delete; else rm -rf "$path"; fi || return
    if [ -e "$entry/content" ]; then
      mkdir -p "$(dirname "$path")" && cp -aT "$entry/content" "$path" || return
    fi
  done
}

# PATH MODE OWNER APPEND FILTER CONTENT
put() {
  path=$(realpath -m "$1")
  if [ -d "$path" ]; then
    echo "$path is a folder"
    return 1
  fi
  keep "$path"
  mkdir -p "$(dirname "$path")"
  $4 || install -m 0600 /dev/null "$path"
  decode "$6" | $5 >>"$path"
  chown -- "$3" "$path"
  chmod "$2" "$path"
}

run_commands() {
  decode "$1" >$claim/commands.sh
  sh $claim/commands.sh
}

# As cloud-init does with bootcmd.
run_at_each_boot() {
  decode "$1" >$claim/boot.sh
  units=/etc/systemd/system
  keep $units/refit-host-boot.service
  keep $units/multi-user.target.wants/refit-host-boot.service
  cat >$units/refit-host-boot.service <<END
[Unit]
Description=The boot commands of this node's bootstrap data
After=swap.target
Before=containerd.service kubelet.service

[Service]
Type=oneshot
ExecStart=-/bin/sh $claim/boot.sh
END
  ln -sf ../refit-host-boot.service $units/multi-user.target.wants/
  sh $claim/boot.sh || true
}

# kubeadm gives up at a busy mount before it has removed a container, though a pod is what holds the mount.
stop_pods() {
  systemctl stop kubelet || true
  for task in $(ctr --namespace k8s.io tasks list --quiet); do
    ctr --namespace k8s.io tasks delete --force "$task" || true
  done
}

take_node_down() {
  # With this file kubeadm would ask a cluster that may be gone. Cluster API removes the etcd member.
  rm -f /etc/kubernetes/admin.conf
  must systemctl start containerd
  if ! kubeadm reset --force; then
    stop_pods
    must kubeadm reset --force
  fi
  [ ! -d /var/lib/etcd ] || must find /var/lib/etcd -mindepth 1 -delete
  must put_back
}

# NAME VERSION SOURCE
provision() {
  # It holds the cluster's keys. The shell has it open, and the driver sends it again if need be.
  rm -f $claim/job.sh
  if [ -e $claim/attempted ]; then
    # The host went down while the bootstrap data ran. Once kubeadm has got this far, it may be a live node.
    if [ -e /etc/kubernetes/kubelet.conf ]; then
      if [ -e $claim/run/bootstrap-success.complete ]; then record result 'done'; else record result failed; fi
      return
    fi
    take_node_down
  fi
  decode "$3" >$claim/source.json
  must refit-agent install --kube-version "$2" --source $claim/source.json
  must systemctl enable --now containerd
  for path in /etc/kubernetes /etc/cni/net.d /etc/default/kubelet /etc/sysconfig/kubelet; do
    keep $path
  done
  [ -e $claim/hostname ] || record hostname "$(uname -n)"
  record attempted ''
  rm -rf /run/cluster-api
  mkdir -p $claim/run
  ln -s $claim/run /run/cluster-api
  must hostnamectl set-hostname "$1"
  # It takes the Node's name from the host's when it starts.
  systemctl try-restart --no-block refit-agent.service 2>/dev/null || true
  rm -f $claim/error
  set +e
  (
    set -e
    bootstrap
  )
  status=$?
  set -e
  rm -f $claim/commands.sh
  sync
  if [ $status = 0 ]; then record result 'done'; else record result failed; fi
}

reset() {
  agent=$(systemctl is-active refit-agent.service || true)
  systemctl stop refit-agent.service refit-agent-step.service 'refit-rollback-*' 2>/dev/null || true
  take_node_down
  # The next owner must find neither this node's key nor a snapshot of its etcd.
  must rm -rf /var/lib/refit-agent /run/cluster-api /etc/systemd/system/refit-rollback-* \
    /etc/systemd/system/timers.target.wants/refit-rollback-*
  must hostnamectl set-hostname "$(cat $claim/hostname)"
  case $agent in activ*) systemctl start --no-block refit-agent.service ;; esac
  sync
  rm -f $claim/error
  record reset "$(cat /proc/sys/kernel/random/boot_id)"
}
