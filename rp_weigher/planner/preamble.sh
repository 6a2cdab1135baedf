#!/bin/sh
# Carries out a plan of rp-weigher's, as an administrator of the cloud that
# OS_CLOUD or the other OS_* variables name. It stops at the first failure, and
# can be run again: the moves that are done are passed over.
#
# TIMEOUT is the longest wait for one move, and POLL the pause between two
# looks at it, both in seconds.
set -eu
TIMEOUT=${TIMEOUT:-3600}
POLL=${POLL:-2}

# From 2.68, a move to a named host cannot bypass the scheduler.
nova() { openstack --os-compute-api-version 2.68 server "$@"; }

fail() {
    printf 'Step %s: server %s %s. No later step was run.\n' \
        "$step" "$server" "$1" >&2
    exit 1
}

field() { printf '%s\n' "$shown" | sed -n "s/^$1=\"\(.*\)\"\$/\1/p"; }

look() {
    shown=$(nova show -f shell -c status -c OS-EXT-SRV-ATTR:host \
        -c OS-EXT-STS:task_state -- "$server") || fail 'cannot be shown'
    status=$(field status)
    host=$(field os_ext_srv_attr_host)
    task=$(field os_ext_sts_task_state)
}

is_busy() {
    look
    [ "${task:-None}" = None ] || return 0
    # Until its migration has ended, the host that it left still counts it.
    [ "$host" = "$to" ] || return 1
    listed=$(nova migration list --server "$server" -f value -c Status) ||
        fail 'has migrations that cannot be listed'
    case $(printf '%s\n' "$listed" | sed 1q) in
        accepted | queued | preparing | running | *migrating | confirming) ;;
        *) return 1 ;;
    esac
}

await() {
    deadline=$(($(date +%s) + TIMEOUT))
    while is_busy; do
        [ "$(date +%s)" -lt "$deadline" ] ||
            fail "is still busy after $TIMEOUT seconds"
        sleep "$POLL"
    done
    # A confirmation may have ended between the two calls of is_busy.
    [ "$status" != VERIFY_RESIZE ] || look
}

# move STEP KIND SERVER FROM TO [THE HOSTS OF ITS LATER MOVES]
move() {
    step=$1 kind=$2 server=$3 from=$4 to=$5
    shift 5
    await
    for later in "$@"; do
        [ "$host" != "$later" ] || return 0
    done
    if [ "$host" != "$to" ]; then
        [ "$host" = "$from" ] ||
            fail "is on $host, and not on $from: make a new plan"
        case $kind/$status in
            live/ACTIVE | live/PAUSED) how=--live-migration ;;
            cold/ACTIVE | cold/SHUTOFF) how= ;;
            *) fail "is $status: make a new plan" ;;
        esac
        nova migrate ${how:+"$how"} --host="$to" -- "$server" ||
            fail 'was refused'
        await
        [ "$host" = "$to" ] ||
            fail "did not reach $to: see 'openstack server event list'"
    fi
    if [ "$kind/$status" = cold/VERIFY_RESIZE ]; then
        nova migration confirm -- "$server" || fail 'was not confirmed'
        await
    fi
    case $status in
        ERROR | VERIFY_RESIZE) fail "is $status on $host" ;;
    esac
    printf 'Step %s: server %s is on %s.\n' "$step" "$server" "$to"
}
