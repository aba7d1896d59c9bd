#!/bin/sh
# boot.sh SCRATCH [OUTSIDE INSIDE ro|rw]...
# Run by rig.py as process 1 of new namespaces. Becomes systemd, on a root whose changes go to memory.
set -eu
[ $$ = 1 ]
scratch=$1 root=$1/root
shift

mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch/upper" "$scratch/work" "$root"
chmod 755 "$scratch/upper"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" "$root"
cd "$root"

# None of this machine's units or generators, and nothing of an installation that it may have.
for folder in dev run tmp var/tmp var/log etc/systemd/system lib/systemd/system \
    lib/systemd/system-generators; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 tmpfs $folder
done
chmod 1777 tmp var/tmp
rm -rf opt/sorter etc/sorter var/lib/sorter etc/machine-id
systemd-id128 new >etc/machine-id

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for node in null zero full random urandom tty; do cp -a /dev/$node dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ip link set lo up

while [ $# -gt 0 ]; do
    mkdir -p ".$2"
    mount --bind -o "$3" "$1" ".$2"
    shift 3
done

units=lib/systemd/system
for unit in systemd-journald.service systemd-journald.socket systemd-journald-dev-log.socket; do
    cp /$units/$unit $units/
done
printf '[Unit]\nDefaultDependencies=no\n' |
    tee $units/shutdown.target $units/network.target $units/local-fs.target >/dev/null
printf '[Unit]\nDefaultDependencies=no\nWants=%s\nAfter=%s\n' \
    systemd-journald.service systemd-journald.service >$units/sysinit.target
printf '[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n' >$units/basic.target
printf '[Unit]\nRequires=basic.target\nAfter=basic.target\nAllowIsolate=yes\n' >$units/multi-user.target

mkdir .old
pivot_root . .old
umount --lazy /.old
rmdir /.old
mount --make-rshared /
exec env -i container=test /lib/systemd/systemd --unit=multi-user.target
