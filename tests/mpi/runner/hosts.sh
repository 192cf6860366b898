#!/bin/sh
# Runs mpirun over several test hosts, which are namespaces that end with the job.
#
#   hosts.sh start HOSTS SLOTS mpirun ARGUMENT...
#
# The hosts share a bridge that has no way out. mpirun reaches them through `hosts.sh enter`,
# which takes the place of ssh.
set -eu
PATH=$PATH:/usr/sbin:/sbin
network=10.0.0

isolated() {
    unshare --map-root-user --net --mount --uts "$@"
}

add_host() {
    ip netns add "$1"
    ip link add "$2" master hosts up type veth peer name eth0 netns "$1"
    ip -n "$1" address add "$1/24" dev eth0
    ip -n "$1" link set eth0 up
    ip -n "$1" link set lo up
}

action=$1
shift
case $action in
start)
    if ! problem=$(isolated sh -c 'mount -t tmpfs none /run && ip netns add probe &&
            ip link add type bridge && ip link add type veth' 2>&1); then
        echo "skipped: network namespaces cannot be made: $problem"
        exit 77
    fi
    exec unshare --map-root-user --net --mount --uts "$0" build "$@"
    ;;
build)
    hosts=$1 slots=$2 mpirun=$3 list=
    shift 3
    mount -t tmpfs none /run
    ip link set lo up
    ip link add hosts up type bridge
    ip address add "$network.254/24" dev hosts
    for number in $(seq "$hosts"); do
        add_host "$network.$number" "port$number"
        list=$list${list:+,}$network.$number:$slots
    done
    # Left attached: mpirun can miss the exit of an agent that detaches at once, and then hangs.
    exec "$mpirun" --host "$list" --leave-session-attached \
        --mca btl_tcp_if_include "$network.0/24" \
        --mca plm_rsh_agent "$0 enter" --mca plm_rsh_no_tree_spawn 1 "$@"
    ;;
enter)
    address=$1
    shift
    exec ip netns exec "$address" unshare --uts sh -c "hostname host${address##*.}; $*"
    ;;
esac
