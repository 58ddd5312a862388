//! Tells a disk image's format by its first sector.

use super::{Content, unfit};
use crate::Result;

const SECTOR: usize = 512;
const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
/// The end of a master boot record, which a disk with a GPT has too.
const BOOT_SIGNATURE: &[u8] = &[0x55, 0xaa];
const EXTERNAL_DATA_FILE: u8 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Qcow2,
    Raw,
}

impl Format {
    pub async fn of(content: &mut Content) -> Result<Self> {
        let head = content.head(SECTOR).await?;
        match head.first_chunk::<SECTOR>() {
            Some(sector) if sector.starts_with(QCOW2_MAGIC) => {
                refuse_other_files(sector).map(|()| Self::Qcow2)
            }
            Some(sector) if sector.ends_with(BOOT_SIGNATURE) => Ok(Self::Raw),
            _ => Err(unfit(
                "the image is neither qcow2 nor a raw disk with a partition table; unpack or convert it first",
            )),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Qcow2 => "qcow2",
            Self::Raw => "raw",
        }
    }
}

/// Through such a name, a guest could read a file of its host.
fn refuse_other_files(header: &[u8; SECTOR]) -> Result<()> {
    let has_backing_file = header[8..16] != [0; 8];
    let has_feature_flags = header[7] >= 3;
    let has_data_file = has_feature_flags && header[79] & EXTERNAL_DATA_FILE != 0;
    if has_backing_file || has_data_file {
        return Err(unfit(
            "the qcow2 image names another file; flatten it with qemu-img convert",
        ));
    }
    Ok(())
}
