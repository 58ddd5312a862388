//! vSphere's faults as driver errors.

use crate::{Error, ErrorKind, element::Element};

/// The error for a SOAP `Fault`.
pub fn of_call(method: &str, fault: &Element) -> Error {
    describe(
        method,
        fault.items("detail").first(),
        fault.value_at("faultstring"),
        ErrorKind::InvalidRequest,
    )
}

/// The error for a `LocalizedMethodFault`, as tasks and unreadable properties carry.
pub fn localized(action: &str, error: &Element, otherwise: ErrorKind) -> Error {
    describe(
        action,
        error.find("fault"),
        error.value_at("localizedMessage"),
        otherwise,
    )
}

fn describe(
    action: &str,
    fault: Option<&Element>,
    words: Option<&str>,
    otherwise: ErrorKind,
) -> Error {
    let name = fault.map_or("a fault", |fault| fault.schema_type());
    let kind = kind(name).unwrap_or(otherwise);
    let details = fault.into_iter().flat_map(|fault| {
        let privilege = fault
            .value_at("privilegeId")
            .filter(|_| kind == ErrorKind::Forbidden);
        let privilege =
            privilege.map(|privilege| format!("the login lacks the privilege {privilege}"));
        let messages = fault
            .all("faultMessage")
            .into_iter()
            .filter_map(|message| message.value_at("message"));
        privilege.into_iter().chain(messages.map(str::to_owned))
    });
    let parts = [format!("{action} failed with {name}")]
        .into_iter()
        .chain(words.map(str::to_owned))
        .chain(details);
    Error::new(kind, parts.collect::<Vec<_>>().join(": "))
}

fn kind(fault: &str) -> Option<ErrorKind> {
    Some(match fault {
        "InvalidLogin" | "NotAuthenticated" | "PasswordExpired" => ErrorKind::LoginFailed,
        "NoPermission" => ErrorKind::Forbidden,
        "DuplicateName" => ErrorKind::NameTaken,
        "NoDiskSpace" => ErrorKind::QuotaExceeded,
        _ if fault.starts_with("Insufficient") => ErrorKind::QuotaExceeded,
        "TaskInProgress" | "ConcurrentAccess" => ErrorKind::Throttled,
        // The object changed since it was read, so a fresh look may succeed.
        "ManagedObjectNotFound" | "InvalidPowerState" | "InvalidState" => ErrorKind::Unavailable,
        // As under the lease of an import whose manager was killed, until that expires.
        "MethodDisabled" => ErrorKind::Unavailable,
        "HostCommunication" | "HostNotConnected" | "HostNotReachable" | "SystemError"
        | "Timedout" => ErrorKind::Unavailable,
        "InvalidArgument" | "InvalidDeviceSpec" | "InvalidVmConfig" | "NotSupported" => {
            ErrorKind::InvalidRequest
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_privilege_is_named() {
        let cause = Element::new("NoPermissionFault")
            .typed("NoPermission")
            .field("privilegeId", "Network.Assign");
        let fault = Element::new("Fault")
            .field("faultstring", "Denied")
            .child(Element::new("detail").child(cause));
        let message = "CloneVM_Task failed with NoPermission: Denied: the login lacks the privilege Network.Assign";
        assert_eq!(
            of_call("CloneVM_Task", &fault),
            Error::new(ErrorKind::Forbidden, message)
        );
    }
}
