//! Giving etcd the snapshot that an upgrade took.

use refit_agent::upgrade::restore::{Request, restore};

use super::*;

const DATABASE: &str = "/var/lib/etcd/member/snap/db";
const MEMBER: &str = "node=https://192.0.2.10:2380";

async fn upgraded() -> FakeHost {
    let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
    let outcome = advance(&host, &order(&host, NEW, true), &item(json!({})), true).await;
    assert_eq!(outcome, Upgrade::Done);
    host
}

fn request(snapshot: &str, member: &str) -> Request {
    Request {
        snapshot: snapshot.into(),
        members: vec![member.into()],
    }
}

#[tokio::test]
async fn a_restore_that_is_killed_anywhere_is_repeated_and_keeps_the_old_data() {
    let (start, request) = (upgraded().await, request(SNAPSHOT, MEMBER));
    for point in 0.. {
        let host = start.duplicate();
        let doomed = host.process_killed_after(point);
        let ended = doomed.run(restore(&doomed, &request, &|_| ())).await;
        if ended.is_none() {
            host.advance(Duration::from_secs(5));
            restore(&host.process(), &request, &|_| ()).await.unwrap();
        }
        (0..2).for_each(|_| host.advance(Duration::from_secs(30)));
        assert_eq!(host.unknown_commands(), [""; 0]);
        assert_eq!(
            text(&host, DATABASE),
            text(&host, SNAPSHOT),
            "kill point {point}"
        );
        assert_eq!(versions(&host), [NEW; 4], "kill point {point}");
        let mut files = below(&host, "/var/lib/etcd").into_iter();
        assert!(
            files
                .any(|path| host.read(&format!("/var/lib/etcd/{path}")).as_deref() == Some("data"))
        );
        if ended.is_some() {
            return assert!(point > 15);
        }
    }
}

#[tokio::test]
async fn a_cut_snapshot_or_a_list_without_this_member_stops_nothing() {
    let host = upgraded().await;
    host.write("/tmp/cut.db", &text(&host, SNAPSHOT)[..100]);
    let before = host.tree();
    for (request, cause) in [
        (request("/tmp/cut.db", MEMBER), "not a whole snapshot"),
        (request(SNAPSHOT, "other=https://192.0.2.11:2380"), MEMBER),
    ] {
        let problem = restore(&host.process(), &request, &|_| ())
            .await
            .unwrap_err();
        assert!(problem.to_string().contains(cause), "{problem}");
        assert!(host.tree() == before);
    }
}
