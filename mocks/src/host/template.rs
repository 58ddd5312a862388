//! The tools with which a VM is made a template. containerd's index of images is a file with a name on each line, and
//! so is an image archive.

use refit_agent::host::Output;

use super::{Family, Machine, fail, lines, say};

const INDEX: &str = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";
/// Stands for kubeadm's default repository.
const PUBLIC: &str = "public.example.com";

fn kubeadm_images(options: &[&str]) -> Option<(String, String)> {
    let value = |name: &str| options.iter().find_map(|option| option.strip_prefix(name));
    let (version, repository) = (
        value("--kubernetes-version=")?,
        value("--image-repository=").unwrap_or(PUBLIC),
    );
    let names = [
        format!("kube-apiserver:{version}"),
        "pause:3.10.1".into(),
        "etcd:3.6.5-0".into(),
    ];
    Some((
        repository.into(),
        lines(names.map(|name| format!("{repository}/{name}"))),
    ))
}

pub fn tool(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let files = &mut machine.files;
    match (program, arguments) {
        ("containerd", ["--version"]) => {
            return Some(say(format!(
                "containerd github.com/containerd/containerd {}\n",
                files.text("/usr/bin/containerd")?
            )));
        }
        ("kubeadm", ["config", "images", "list", options @ ..]) => {
            return Some(say(kubeadm_images(options)?.1));
        }
        ("ctr", ["--namespace=k8s.io", "images", "list", "--quiet"]) => {
            return Some(say(files.text(INDEX).unwrap_or_default()));
        }
        ("kubeadm", ["config", "images", "pull", options @ ..]) => match kubeadm_images(options)? {
            (repository, names) if machine.served.contains_key(&repository) => {
                files.append(INDEX, &names)
            }
            (repository, _) => {
                return Some(fail(
                    1,
                    format!("failed to pull image: {repository} does not answer"),
                ));
            }
        },
        ("ctr", ["--namespace=k8s.io", "images", "import", archive]) => {
            files.append(INDEX, &files.text(archive)?)
        }
        ("cloud-init", ["clean", "--logs", "--seed"]) if files.exists("/usr/bin/cloud-init") => {
            files.remove_tree("/var/lib/cloud")
        }
        ("truncate", ["--size=0", path]) => files.put(path, ""),
        ("mkdir", ["-p", path]) => files.make_folders(path),
        ("cp", ["-a", from, to]) => {
            let from = from.strip_suffix("/.")?;
            for name in files.list(from) {
                files.put(
                    &format!("{to}/{name}"),
                    &files.text(&format!("{from}/{name}"))?,
                );
            }
        }
        ("grubby", ["--update-kernel=ALL", option]) if machine.family == Family::Rhel => {
            let added = option.strip_prefix("--args=")?;
            let name = added.split('=').next()?;
            for entry in files.list("/boot/loader/entries") {
                let path = format!("/boot/loader/entries/{entry}");
                let edit = |line: &str| match line.starts_with("options ") {
                    true => line
                        .split(' ')
                        .filter(|it| !it.starts_with(name))
                        .chain([added])
                        .collect::<Vec<_>>()
                        .join(" "),
                    false => line.into(),
                };
                files.put(&path, &lines(files.text(&path)?.lines().map(edit)));
            }
        }
        _ => return None,
    }
    Some(say(""))
}
