//! Lost replies, refusals, slow tasks and killed processes.

use std::time::Duration;

use refit_providers::{Deletion, VmState, retry};
use refit_tests::vcsim::Fault;

use super::*;

const SLOW_CLONE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);

async fn delete_fully(driver: &Arc<dyn Driver>, owner: &Owner) {
    let gone = || async { Ok((driver.delete(owner).await? == Deletion::Gone).then_some(())) };
    retry::poll("the deletion", PATIENCE, gone).await.unwrap();
}

/// Drops a create as soon as vCenter has its clone request.
async fn abandon_clone(vcsim: &Vcsim, driver: &Arc<dyn Driver>, request: &VmRequest) {
    let before = clone_count(vcsim).await;
    let sent = retry::poll("the clone", PATIENCE, || async {
        Ok((clone_count(vcsim).await > before).then_some(()))
    });
    tokio::select! {
        outcome = driver.create(request) => panic!("the slow clone ended first: {outcome:?}"),
        sent = sent => sent.unwrap(),
    }
}

#[tokio::test]
async fn m1_a_clone_whose_reply_is_lost_or_a_503_is_not_repeated() {
    let (vcsim, driver) = start().await;
    vcsim
        .set_clone_delay(Duration::from_millis(500))
        .await
        .unwrap();
    for (round, fault) in [Fault::LostReply, Fault::StatusAfterActing { status: 503 }]
        .into_iter()
        .enumerate()
    {
        let request = request("a");
        vcsim.inject("CloneVM_Task", 1, fault).await.unwrap();
        assert_eq!(
            driver.create(&request).await.unwrap_err().kind,
            ErrorKind::Unavailable
        );
        assert_eq!(
            driver.create(&request).await.unwrap().state,
            VmState::Running
        );
        assert_eq!(
            (vm_count(&vcsim).await, clone_count(&vcsim).await),
            (1, round + 1)
        );
        delete_fully(&driver, &request.owner).await;
        assert_eq!(vm_count(&vcsim).await, 0);
    }
}

#[tokio::test]
async fn m1_lost_replies_to_the_later_steps_are_made_good() {
    let (vcsim, driver) = start().await;
    for method in [
        "ReconfigVM_Task",
        "PowerOnVM_Task",
        "PowerOffVM_Task",
        "Destroy_Task",
    ] {
        vcsim.inject(method, 1, Fault::LostReply).await.unwrap();
    }
    let request = VmRequest {
        disk_gib: Some(20),
        ..request("a")
    };
    let seen = created(&vcsim, &driver, &request).await;
    assert_eq!((seen.running, seen.disks_gib), (true, vec![20]));
    delete_fully(&driver, &request.owner).await;
    assert_eq!((vm_count(&vcsim).await, clone_count(&vcsim).await), (0, 1));
}

#[tokio::test]
async fn m1_a_failed_look_up_is_never_read_as_absent() {
    let (vcsim, driver) = start().await;
    let request = request("a");
    driver.create(&request).await.unwrap();
    for method in ["FindByUuid", "RetrievePropertiesEx"] {
        vcsim.inject(method, 3, Fault::WebPage).await.unwrap();
        assert_fails(
            driver.find(&request.owner).await,
            ErrorKind::UnexpectedReply,
            "text/html",
        );
        assert_fails(
            driver.create(&request).await,
            ErrorKind::UnexpectedReply,
            method,
        );
        assert_fails(
            driver.delete(&request.owner).await,
            ErrorKind::UnexpectedReply,
            "not a SOAP response",
        );
    }
    vcsim
        .inject("FindByUuid", 100, Fault::Status { status: 503 })
        .await
        .unwrap();
    assert_fails(driver.create(&request).await, ErrorKind::Unavailable, "503");
    assert_eq!((vm_count(&vcsim).await, clone_count(&vcsim).await), (1, 1));
}

#[tokio::test]
async fn a_slow_clone_is_resumed_by_the_same_process_or_by_the_next() {
    let (vcsim, driver) = start().await;
    vcsim.set_clone_delay(SLOW_CLONE).await.unwrap();
    for (machine, successor) in [("a", driver.clone()), ("b", driver_with(&vcsim, json!({})))] {
        abandon_clone(&vcsim, &driver, &request(machine)).await;
        assert_eq!(
            successor.create(&request(machine)).await.unwrap().state,
            VmState::Running
        );
    }
    assert_eq!((vm_count(&vcsim).await, clone_count(&vcsim).await), (2, 2));
}

#[tokio::test]
async fn a_deletion_outlasts_a_clone_that_is_still_running() {
    let (vcsim, driver) = start().await;
    vcsim.set_clone_delay(SLOW_CLONE).await.unwrap();
    for (round, successor) in [driver.clone(), driver_with(&vcsim, json!({}))]
        .into_iter()
        .enumerate()
    {
        let request = request("a");
        abandon_clone(&vcsim, &driver, &request).await;
        delete_fully(&successor, &request.owner).await;
        assert_eq!(
            (
                vcsim.calls("Destroy_Task").await.unwrap().count,
                vm_count(&vcsim).await
            ),
            (round + 1, 0)
        );
    }
}

#[tokio::test]
async fn clones_that_cannot_be_the_machines_do_not_hold_up_its_deletion() {
    let (vcsim, driver) = start().await;
    let (other_process, absent) = (driver_with(&vcsim, json!({})), request("absent").owner);
    vcsim.set_clone_delay(SLOW_CLONE).await.unwrap();
    abandon_clone(&vcsim, &other_process, &request("earlier")).await;
    assert_eq!(driver.delete(&absent).await.unwrap(), Deletion::InProgress);

    vcsim
        .set_clone_delay(Duration::from_secs(3600))
        .await
        .unwrap();
    abandon_clone(&vcsim, &other_process, &request("later")).await;
    assert_eq!(other_process.delete(&absent).await.unwrap(), Deletion::Gone);
    delete_fully(&driver, &absent).await;
}

#[tokio::test]
async fn a_half_made_vm_is_finished_even_when_its_template_is_gone() {
    let (vcsim, driver) = start().await;
    let request = request("a");
    vcsim
        .inject("PowerOnVM_Task", 1, Fault::WebPage)
        .await
        .unwrap();
    assert_fails(
        driver.create(&request).await,
        ErrorKind::UnexpectedReply,
        "PowerOnVM_Task",
    );
    assert_eq!(
        driver.find(&request.owner).await.unwrap().unwrap().state,
        VmState::Creating
    );
    vcsim.remove_template(TEMPLATE).await.unwrap();
    assert!(
        created(&vcsim, &driver_with(&vcsim, json!({})), &request)
            .await
            .running
    );
}

#[tokio::test]
async fn a_vm_that_finds_no_memory_is_kept_and_started_later() {
    let (vcsim, driver) = start().await;
    let fault = "InsufficientMemoryResourcesFault";
    vcsim
        .inject("PowerOnVM_Task", 1, Fault::FailedTask { fault })
        .await
        .unwrap();
    assert_fails(
        driver.create(&request("a")).await,
        ErrorKind::QuotaExceeded,
        fault,
    );
    assert!(created(&vcsim, &driver, &request("a")).await.running);
    assert_eq!(clone_count(&vcsim).await, 1);
}

#[tokio::test]
async fn a_refusal_at_any_step_names_its_cause_and_leaves_no_vm() {
    let (vcsim, driver) = start().await;
    for (method, fault, kind) in [
        ("CloneVM_Task", "NoDiskSpace", ErrorKind::QuotaExceeded),
        ("CloneVM_Task", "FileLocked", ErrorKind::TaskFailed),
        (
            "ReconfigVM_Task",
            "InvalidDeviceSpec",
            ErrorKind::InvalidRequest,
        ),
        ("PowerOnVM_Task", "FileLocked", ErrorKind::TaskFailed),
    ] {
        vcsim
            .inject(method, 1, Fault::FailedTask { fault })
            .await
            .unwrap();
        assert_fails(
            driver.create(&request("a")).await,
            kind,
            &format!("{method} failed with {fault}"),
        );
        assert_eq!(vm_count(&vcsim).await, 0);
    }
    vcsim
        .inject(
            "CloneVM_Task",
            1,
            Fault::Refusal {
                fault: "NoPermission",
            },
        )
        .await
        .unwrap();
    assert_fails(
        driver.create(&request("a")).await,
        ErrorKind::Forbidden,
        "NoPermission",
    );
    assert!(created(&vcsim, &driver, &request("a")).await.running);
}

#[tokio::test]
async fn a_throttled_clone_is_asked_for_again() {
    let (vcsim, driver) = start().await;
    vcsim
        .inject("CloneVM_Task", 1, Fault::Status { status: 429 })
        .await
        .unwrap();
    vcsim
        .inject(
            "CloneVM_Task",
            1,
            Fault::Refusal {
                fault: "TaskInProgress",
            },
        )
        .await
        .unwrap();
    assert!(created(&vcsim, &driver, &request("a")).await.running);
    assert_eq!((vm_count(&vcsim).await, clone_count(&vcsim).await), (1, 3));
}
