//! Backups of a real etcd into a real S3 server and a folder, and the way back from them.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use refit_tests::{
    cache,
    rig::{AgeKey, LIMIT, Management, S3_LOGIN, SecureEtcd, items, text, tool},
};
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt},
    net::{TcpListener, TcpStream},
};

const PASSWORD: &[u8] = b"the-password-of-a-workload";
const PLACE: &str = "dc1/default/prod";

async fn start() -> Result<(Management, SecureEtcd, AgeKey)> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    let etcd = management.start_secure_etcd(None).await?;
    etcd.put("/registry/secrets/shop/db", PASSWORD).await?;
    management.describe_cluster_on("default", &etcd).await?;
    management.start_manager()?;
    let key = management.age_key("key")?;
    Ok((management, etcd, key))
}

async fn back_up(management: &Management, namespace: &str) -> Result<String> {
    let output = management
        .refit(&["backup", "prod", "-n", namespace, "-o", "json"])
        .await?;
    let backup: Value = serde_json::from_str(&output.success()?)?;
    Ok(text(&backup, "/name").into())
}

async fn failure(management: &Management, arguments: &[&str]) -> Result<String> {
    let output = management.refit(arguments).await?;
    assert_eq!(output.code, Some(1), "{}", output.stdout);
    Ok(output.stderr)
}

async fn listed(management: &Management, namespace: &str) -> Result<Vec<String>> {
    let list = management
        .refit(&["backup", "list", "prod", "-n", namespace, "-o", "json"])
        .await?;
    Ok(items(&list.json()?, "/backups")
        .iter()
        .map(|it| text(it, "/name").into())
        .collect())
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}

#[tokio::test]
async fn a_backup_in_s3_is_encrypted_restores_and_is_pruned_only_by_its_own_cluster() -> Result<()>
{
    let (management, etcd, key) = start().await?;
    let s3 = management.start_s3(false).await?;
    let mut store = s3.store(&key);
    store["keep"] = json!(2);
    let others = management.start_secure_etcd(None).await?;
    management.describe_cluster_on("green", &others).await?;
    management.set_store("dc1", store, json!({})).await?;
    let of_green = back_up(&management, "green").await?;
    let first = back_up(&management, "default").await?;

    let stored = s3.read(&format!("{PLACE}/{first}.db.age")).await?;
    assert!(
        !stored
            .windows(PASSWORD.len())
            .any(|bytes| bytes == PASSWORD)
    );
    let [sealed, by_age, fetched] =
        ["sealed", "by-age.db", "fetched.db"].map(|it| management.folder().join(it));
    fs::write(&sealed, stored)?;
    cache::run(tool("age")?.args([
        "-d",
        "-i",
        &shown(&key.file),
        "-o",
        &shown(&by_age),
        &shown(&sealed),
    ]))?;

    let fetch = ["backup", "fetch", "prod", "--file", &shown(&fetched), "-i"];
    let wrong_key = shown(&management.age_key("wrong")?.file);
    let refusal = failure(&management, &[&fetch[..], &[&wrong_key]].concat()).await?;
    assert!(
        refusal.contains("cannot be decrypted") && !fetched.exists(),
        "{refusal}"
    );
    management
        .refit(&[&fetch[..], &[&shown(&key.file)]].concat())
        .await?
        .success()?;
    assert_eq!(fs::read(&fetched)?, fs::read(&by_age)?);
    assert_eq!(fetched.metadata()?.permissions().mode() & 0o777, 0o600);
    etcd.put("/registry/later", b"1").await?;
    let restored = management.start_secure_etcd(Some(&fetched)).await?;
    assert_eq!(
        restored.get("/registry/secrets/shop/db").await?.as_deref(),
        Some(PASSWORD)
    );
    assert_eq!(restored.get("/registry/later").await?, None);

    let later = [
        back_up(&management, "default").await?,
        back_up(&management, "default").await?,
    ];
    assert_eq!(listed(&management, "default").await?, later);
    assert_eq!(s3.files(PLACE).await?.len(), 4);
    assert_eq!(listed(&management, "green").await?, [of_green]);

    // A new cluster under the old name leaves the old one's backups alone.
    management.describe_cluster_on("default", &restored).await?;
    back_up(&management, "default").await?;
    assert_eq!(listed(&management, "default").await?[..2], later);
    management.finish()
}

/// Passes connections on to `port`. While the switch is on, each hangs after its first mebibyte, and says so.
async fn relay(port: u16, is_cutting: Arc<AtomicBool>, has_cut: Arc<AtomicBool>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let pass_on = move |client: TcpStream, limit: u64, has_cut: Arc<AtomicBool>| async move {
        let (from_client, mut to_client) = client.into_split();
        let (mut from_server, mut to_server) =
            TcpStream::connect(("127.0.0.1", port)).await?.into_split();
        let upward = async {
            if io::copy(&mut from_client.take(limit), &mut to_server).await? == limit {
                has_cut.store(true, Ordering::SeqCst);
                std::future::pending::<()>().await;
            }
            Ok(0)
        };
        tokio::select! {
            ended = upward => ended,
            ended = io::copy(&mut from_server, &mut to_client) => ended,
        }
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let limit = if is_cutting.load(Ordering::SeqCst) {
                1 << 20
            } else {
                u64::MAX
            };
            tokio::spawn(pass_on(client, limit, has_cut.clone()));
        }
    });
    Ok(format!("http://{address}"))
}

#[tokio::test]
async fn a_cut_upload_and_a_bad_store_never_count_and_cost_no_good_backup() -> Result<()> {
    let (management, etcd, key) = start().await?;
    let (s3, full) = tokio::try_join!(management.start_s3(false), management.start_s3(true))?;
    let [is_cutting, has_cut] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let mut store = s3.store(&key);
    store["keep"] = json!(1);
    store["endpoint"] = relay(s3.port, is_cutting.clone(), has_cut.clone())
        .await?
        .into();
    management
        .set_store("dc1", store.clone(), json!({}))
        .await?;
    let good = back_up(&management, "default").await?;

    // That makes two parts.
    etcd.fill(9).await?;
    is_cutting.store(true, Ordering::SeqCst);
    let asking = management.spawn_refit(&["backup", "prod"])?;
    management
        .wait_until("the upload to hang", LIMIT, async || {
            Ok(has_cut.load(Ordering::SeqCst))
        })
        .await?;
    management.kill_manager()?;
    is_cutting.store(false, Ordering::SeqCst);
    assert_eq!(listed(&management, "default").await?, [&*good]);
    assert_eq!(s3.files(".uploads").await?.len(), 1);
    management.start_manager()?;
    asking.finish(LIMIT).await?.success()?;
    let kept = listed(&management, "default").await?;
    assert!(kept.len() == 1 && kept[0] != good);
    assert_eq!(
        (
            s3.files(PLACE).await?.len(),
            s3.files(".uploads").await?.len()
        ),
        (2, 0)
    );

    let with = |key: &str, value: Value| {
        let mut changed = store.clone();
        changed[key] = value;
        changed
    };
    let dead = format!("http://127.0.0.1:{}", refit_tests::process::free_port()?);
    for (store, keys, cause) in [
        (
            with("endpoint", dead.into()),
            json!({}),
            "Connection refused",
        ),
        (with("endpoint", full.endpoint().into()), json!({}), "500"),
        (
            store.clone(),
            json!({"secretAccessKey": "a-wrong-secret"}),
            "SignatureDoesNotMatch",
        ),
        (
            store.clone(),
            json!({"accessKeyId": ""}),
            "has no accessKeyId",
        ),
        (
            with("recipients", Value::Null),
            json!({}),
            "no key to encrypt to",
        ),
    ] {
        management.set_store("dc1", store, keys).await?;
        let said = failure(&management, &["backup", "prod"]).await?;
        assert!(said.contains(cause), "{said}");
    }
    management.set_store("dc1", store, json!({})).await?;
    assert_eq!(listed(&management, "default").await?, kept);
    let told = management.manager_log() + &management.get("Cluster", "prod").await?.to_string();
    assert!(
        S3_LOGIN
            .iter()
            .chain(&["a-wrong-secret"])
            .all(|secret| !told.contains(secret))
    );
    management.finish()
}

#[tokio::test]
async fn a_folder_takes_backups_and_a_damaged_one_is_not_fetched() -> Result<()> {
    let (management, _etcd, key) = start().await?;
    let folder = management.folder().join("store");
    let store = json!({"url": format!("file://{}", shown(&folder))});
    let identity = fs::read_to_string(&key.file)?.replace('\n', "\r\n");
    management
        .set_store("dc1", store, json!({"identity": identity}))
        .await?;
    assert!(
        failure(&management, &["backup", "prod"])
            .await?
            .contains("cannot be used")
    );

    fs::create_dir(&folder)?;
    let name = back_up(&management, "default").await?;
    let file = |ending| folder.join(format!("default/prod/{name}.{ending}"));
    let fetched = management.folder().join("fetched.db");
    let fetch = ["backup", "fetch", "prod", &name, "--file", &shown(&fetched)];
    let whole = fs::read(file("db.age"))?;
    let mut damaged = whole.clone();
    damaged[whole.len() / 2] ^= 1;
    fs::write(file("db.age"), damaged)?;
    assert!(
        failure(&management, &fetch)
            .await?
            .contains("cannot be read to its end")
            && !fetched.exists()
    );
    fs::write(file("db.age"), whole)?;
    management.refit(&fetch).await?.success()?;
    assert!(
        failure(&management, &fetch)
            .await?
            .contains("exists already")
    );

    // What a killed manager leaves.
    fs::write(file("db.age#1"), "half")?;
    back_up(&management, "default").await?;
    assert!(!file("db.age#1").exists() && file("db.age").exists());

    // Whoever cannot open the store sees what the manager saw.
    fs::rename(&folder, management.folder().join("elsewhere"))?;
    assert_eq!(listed(&management, "default").await?.len(), 2);
    management.finish()
}
