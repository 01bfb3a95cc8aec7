//! `scripts/fleet`, against an sshd of its own on the loopback interface.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use nix::unistd::{getgid, getuid};

use crate::support::{ROOT, User, checked};

const NOBODY: u32 = 65534;

/// Each is an account of the sshd, with what it does in place of a plain login.
const ACCOUNTS: [(&str, &str); 4] = [
    ("plain", ":"),
    ("chatty", "printf 'Welcome, with no end of line'"),
    (
        "cut",
        "sh -c \"$SSH_ORIGINAL_COMMAND\" | head -c 9000; exit",
    ),
    (
        "sick",
        "sh -c \"$SSH_ORIGINAL_COMMAND\"; echo it went wrong >&2; exit 1",
    ),
];

/// Serves each connection with an sshd that is not root, and that knows only [`ACCOUNTS`]. Writes
/// `ssh_config`, in which every name leads there, and logs in as the part before its first dash.
fn serve(user: &User) {
    let (uid, gid) = match getuid().as_raw() {
        0 => (NOBODY, NOBODY),
        own => (own, getgid().as_raw()),
    };
    let home = user.file("server");
    let (shown, file) = (home.display(), |name: &str| home.join(name));
    fs::set_permissions(user.file(""), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir_all(file("tmp")).unwrap();
    let sshd = checked(&mut Command::new(format!("{ROOT}/scripts/fetch-sshd")));
    fs::copy(sshd.trim(), file("sshd")).unwrap();
    for key in [user.file("key"), file("host_key")] {
        checked(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(key),
        );
    }
    fs::copy(user.file("key.pub"), file("authorized")).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut passwd, mut client) = (String::new(), String::new());
    let mut server = format!(
        "HostKey {shown}/host_key\nAuthorizedKeysFile {shown}/authorized\nStrictModes no\nUsePAM no\nSetEnv TMPDIR={shown}/tmp\n"
    );
    for (name, login) in ACCOUNTS {
        passwd += &format!("{name}:x:{uid}:{gid}::{shown}:/bin/sh\n");
        server +=
            &format!("Match User {name}\nForceCommand {login}; sh -c \"$SSH_ORIGINAL_COMMAND\"\n");
        client += &format!("Host {name}-*\nUser {name}\n");
    }
    client += &format!(
        "Host *\nHostName 127.0.0.1\nPort {}\nIdentityFile {}\nIdentitiesOnly yes\nIdentityAgent none\nHostKeyAlias it\nUserKnownHostsFile {shown}/known\n",
        listener.local_addr().unwrap().port(),
        user.file("key").display(),
    );
    let known = format!("it {}", fs::read_to_string(file("host_key.pub")).unwrap());
    let group = format!("all:x:{gid}:\n");
    for (name, text) in [
        ("passwd", passwd),
        ("group", group),
        ("config", server),
        ("known", known),
    ] {
        fs::write(file(name), text).unwrap();
    }
    fs::write(user.file("ssh_config"), client).unwrap();
    for entry in fs::read_dir(&home)
        .unwrap()
        .map(|it| it.unwrap().path())
        .chain([home.clone()])
    {
        chown(entry, Some(uid), Some(gid)).unwrap();
    }

    std::thread::spawn(move || {
        for connection in listener.incoming() {
            let socket = OwnedFd::from(connection.unwrap());
            let mut sshd = Command::new(home.join("sshd"));
            sshd.args(["-i", "-e", "-f"])
                .arg(home.join("config"))
                .uid(uid)
                .gid(gid)
                .current_dir(&home);
            sshd.env("LD_PRELOAD", "libnss_wrapper.so")
                .env("NSS_WRAPPER_PASSWD", home.join("passwd"))
                .env("NSS_WRAPPER_GROUP", home.join("group"));
            sshd.stdin(socket.try_clone().unwrap())
                .stdout(socket)
                .stderr(fs::File::create(home.join("log")).unwrap());
            std::thread::spawn(move || sshd.status());
        }
    });
}

fn fleet(user: &User, hosts: &str, probe: &[&str]) -> Output {
    fs::write(user.file("hosts"), hosts).unwrap();
    let mut fleet = user.program(&format!("{ROOT}/scripts/fleet"));
    fleet.args([
        "--binary",
        env!("CARGO_BIN_EXE_gpuderby"),
        "--ssh-config",
        "ssh_config",
    ]);
    fleet.args(["hosts", "--"]).args(probe);
    fleet
        .env("TMPDIR", user.file(""))
        .env("HOME", user.file(""));
    fleet.output().unwrap()
}

#[test]
fn hosts_that_fail_are_reported_and_all_that_came_back_is_kept() {
    let user = User::new();
    serve(&user);
    let label = "it's $HOME {} `id`";
    let probe = [
        "axpy",
        "--shape",
        "n=100",
        "--samples",
        "3",
        "--path",
        "cpu",
        "--label",
        label,
    ];
    let hosts =
        "# Ours\nplain-1\nstranger@locked\n\n  chatty-2  # Twice\nchatty-2\ncut-3\nsick-4\n";
    let output = fleet(&user, hosts, &probe);
    let report = String::from_utf8_lossy(&output.stdout);
    let expected = [
        ("plain-1: ok", "added: 1"),
        ("stranger@locked: FAILED", "Permission denied"),
        ("chatty-2: ok", "added: 1"),
        ("cut-3: FAILED", "damaged"),
        ("sick-4: FAILED", "it went wrong"),
    ];
    assert_eq!(
        (output.status.code(), report.lines().count()),
        (Some(1), 5),
        "{output:?}"
    );
    for (line, (start, cause)) in report.lines().zip(expected) {
        assert!(line.starts_with(start) && line.contains(cause), "{report}");
    }
    assert_eq!(
        user.query("SELECT host, label, count(*) FROM samples GROUP BY host_id ORDER BY host"),
        ["chatty-2", "plain-1", "sick-4"].map(|host| [host, label, "3"])
    );
    assert_eq!(fs::read_dir(user.file("server/tmp")).unwrap().count(), 0);

    assert_eq!(fleet(&user, "plain-1", &probe).status.code(), Some(0));
    assert_eq!(
        user.query("SELECT count(*) FROM summaries WHERE host = 'plain-1'"),
        [["2"]]
    );
    let mistyped = fleet(&user, "plain-1", &["--sample=3"]);
    let report = String::from_utf8_lossy(&mistyped.stdout);
    assert!(
        report.contains("unexpected argument '--sample'"),
        "{report}"
    );
    for bad in ["# Nobody\n", "-V\n", "plain-1 plain-2\n"] {
        assert_eq!(fleet(&user, bad, &probe).status.code(), Some(2), "{bad}");
    }
}
