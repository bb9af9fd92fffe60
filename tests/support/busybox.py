"""The BusyBox of stock Yocto and Buildroot, made from this machine's fuller one.

The facts are from their own configurations: `meta/recipes-core/busybox/busybox/defconfig` and the `.cfg` files beside
it in openembedded-core, and `package/busybox/busybox.config` in Buildroot. Which option each setting brings is from
BusyBox's source. Networking and system administration are left out.

Yocto's shell counts in `long`, which has 32 bits on a small board (no FEATURE_SH_MATH_64). That cannot be copied
here, so scripts must do no arithmetic on sizes.
"""

import shutil

BOTH = """[ [[ ash awk basename bunzip2 bzcat cat chgrp chmod chown cmp cp cpio cut date dd df diff dirname dmesg du
echo egrep env expr false fgrep find flock free fuser grep gunzip gzip head hexdump hostname id kill killall less ln
logname ls lzcat md5sum mkdir mkfifo mknod mktemp more mv nohup nproc od patch pidof printf ps pwd readlink realpath
renice rm rmdir sed seq setsid sh sha1sum sha256sum sleep sort strings stty sync tail tar tee test time top touch tr
true tty uname uniq unlink unzip uptime usleep watch wc which whoami xargs xzcat yes zcat"""
APPLETS = {
    "yocto": {*BOTH.split(), "bzip2", "groups", "pgrep", "rev", "shuf", "stat"},
    "buildroot": {*BOTH.split(), "base64", "cksum", "fold", "install", "nice", "nl", "paste", "truncate", "xxd", "xz"},
}

# For each applet, shell patterns of the words that it refuses, by the setting that is off.
_NEITHER_HAS = {
    "df": {"FEATURE_DF_FANCY": "-[aiB]*"},
    "find": {
        "FEATURE_FIND_INUM": "-inum",
        "FEATURE_FIND_DELETE": "-delete",
        "FEATURE_FIND_LINKS": "-links",
    },
    "gzip": {"FEATURE_GZIP_LONG_OPTIONS": "--?*"},
    "date": {"FEATURE_DATE_NANO": "+*%N*"},
    "sync": {"FEATURE_SYNC_FANCY": "-*"},
}
_LACKS = {
    "yocto": {
        "head": {"FEATURE_FANCY_HEAD": "-[cqv]*", "INCLUDE_SUSv2": "-[0-9]*"},
        "dd": {"FEATURE_DD_IBS_OBS": "[io]bs=*|conv=*|[io]flag=*", "FEATURE_DD_STATUS": "status=*"},
        "date": {"FEATURE_DATE_ISOFMT": "-[ID]*"},
        "find": {"DESKTOP": "-follow|-and|-or|-not|-wholename"},
        "od": {"DESKTOP": "-[AjNtw]*"},
        "ps": {"DESKTOP": "-[oeAf]*"},
        "tar": {"FEATURE_TAR_LONG_OPTIONS": "--?*"},
        "xargs": {"FEATURE_XARGS_SUPPORT_ZERO_TERM": "-0", "FEATURE_XARGS_SUPPORT_TERMOPT": "-x"},
    },
    "buildroot": {"tar": {"FEATURE_SEAMLESS_GZ": "-*z*"}},
}


def install(folder, systems):
    """Fill a folder with only the applets and options that all of these systems have."""
    busybox = shutil.which("busybox")
    for path in folder.iterdir():
        path.unlink()
    for name in set.intersection(*(APPLETS[system] for system in systems)):
        tables = [_NEITHER_HAS, *(_LACKS[system] for system in systems)]
        if refused := "|".join(words for table in tables for words in table.get(name, {}).values()):
            (folder / name).write_text(
                f"#!{busybox} sh\n"
                f'for word; do case $word in {refused}) echo "{name}: invalid option $word" >&2; exit 1; esac; done\n'
                f'exec {busybox} {name} "$@"\n'
            )
            (folder / name).chmod(0o755)
        else:
            (folder / name).symlink_to(busybox)
