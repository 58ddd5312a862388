//! Servers on this machine's loopback, which the guest reaches through its SSH connection.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use futures::executor::block_on;
use refit_tests::{
    process::{Process, free_port},
    qemu::{Guest, until},
    rig::Authority,
};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use crate::node::LIMIT;

pub const TIME_SERVER: &str = "192.0.2.2";

/// Not port 0: the port must be free in the guest too, where the kernel hands out the same range.
fn listen() -> Result<TcpListener> {
    Ok(TcpListener::bind(("127.0.0.1", free_port()?))?)
}

/// Serves a folder over HTTP, and records the requests.
pub fn files(guest: &Guest, folder: PathBuf) -> Result<MockServer> {
    let answer = move |request: &Request| match fs::read(folder.join(&request.url.path()[1..])) {
        Ok(content) => ResponseTemplate::new(200).set_body_bytes(content),
        Err(_) => ResponseTemplate::new(404),
    };
    let server = block_on(MockServer::builder().listener(listen()?).start());
    block_on(Mock::given(any()).respond_with(answer).mount(&server));
    guest.expose(server.address().port())?;
    Ok(server)
}

/// Serves a folder under a private authority, whose certificate it sends in its chain and as /ca.crt.
pub struct Https {
    pub url: String,
    pub folder: PathBuf,
    _openssl: Process,
}

pub fn https(guest: &Guest, authority: &Authority) -> Result<Https> {
    let port = free_port()?;
    let folder = guest.folder().join(format!("https-{port}"));
    authority.own().write(&folder, "ca")?;
    authority.loopback_server()?.write(&folder, "tls")?;
    let mut openssl = Command::new("openssl");
    openssl.current_dir(&folder).args([
        "s_server",
        "-WWW",
        "-accept",
        &format!("127.0.0.1:{port}"),
    ]);
    openssl.args([
        "-cert",
        "tls.crt",
        "-key",
        "tls.key",
        "-cert_chain",
        "ca.crt",
    ]);
    let server = Process::spawn(&mut openssl, &folder.join("log"))?;
    until("openssl to listen", LIMIT, || {
        Ok(TcpStream::connect(("127.0.0.1", port)).is_ok())
    })?;
    guest.expose(port)?;
    Ok(Https {
        url: format!("https://127.0.0.1:{port}"),
        folder,
        _openssl: server,
    })
}

/// Answers NTP at [`TIME_SERVER`]. SSH carries no UDP, so a network namespace in the guest relays each packet.
pub fn time(guest: &Guest) -> Result<()> {
    let listener = listen()?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| drop(tell_time(stream)))
    });
    guest.expose(port)?;
    guest.run(&format!(
        "ip netns add time
        ip link add time type veth peer name time netns time
        ip address add 192.0.2.1/30 dev time
        ip link set time up
        ip -n time address add {TIME_SERVER}/30 dev time
        ip -n time link set time up
        systemd-run socat UNIX-LISTEN:/run/time,fork TCP:127.0.0.1:{port}
        systemd-run ip netns exec time socat -t 5 UDP4-RECVFROM:123,fork UNIX:/run/time"
    ))?;
    Ok(())
}

/// RFC 5905, figure 8.
fn tell_time(mut stream: TcpStream) -> Result<()> {
    const SECONDS_FROM_1900_TO_1970: u64 = 2_208_988_800;
    const SERVER_MODE: u8 = 4;
    let mut request = [0; 48];
    stream.read_exact(&mut request)?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let fraction = (u64::from(now.subsec_nanos()) << 32) / 1_000_000_000;
    let now = (((now.as_secs() + SECONDS_FROM_1900_TO_1970) << 32) | fraction).to_be_bytes();
    let (version, stratum, poll, precision) = (
        request[0] & 0b0011_1000,
        1,
        request[2],
        (-20_i8).cast_unsigned(),
    );
    let header = [version | SERVER_MODE, stratum, poll, precision];
    Ok(stream.write_all(
        &[
            &header[..],
            &[0; 8],
            b"LOCL",
            &now,
            &request[40..],
            &now,
            &now,
        ]
        .concat(),
    )?)
}
