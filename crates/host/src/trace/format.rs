//! The `format` files of tracefs, which say where each field of an event lies on this kernel.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub offset: usize,
    pub size: usize,
    /// It holds the place and the length of its data, which follows the fixed fields.
    is_dynamic: bool,
}

impl Field {
    /// From a line such as `field:char rwbs[8]; offset:28; size:8; signed:1;`.
    pub fn named(format: &str, name: &str) -> Option<Self> {
        format.lines().find_map(|line| {
            let mut parts = line.trim().strip_prefix("field:")?.split(';').map(str::trim);
            let declaration = parts
                .next()
                .filter(|it| it.rsplit(' ').next().and_then(|it| it.split('[').next()) == Some(name))?;
            let mut number = |label| parts.next()?.strip_prefix(label)?.parse::<u16>().ok().map(usize::from);
            let is_dynamic = declaration.starts_with("__data_loc");
            Some(Self { offset: number("offset:")?, size: number("size:")?, is_dynamic })
        })
    }

    fn fixed(self, record: &[u8]) -> Option<&[u8]> {
        record.get(self.offset..self.offset + self.size)
    }

    /// Both of the architectures that headwatch is built for are little-endian.
    pub fn number(self, record: &[u8]) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes.get_mut(..self.size)?.copy_from_slice(self.fixed(record)?);
        Some(u64::from_le_bytes(bytes))
    }

    pub fn bytes(self, record: &[u8]) -> Option<&[u8]> {
        if !self.is_dynamic {
            return self.fixed(record);
        }
        let place = self.number(record)? as u32 as usize;
        record.get(place & 0xffff..)?.get(..place >> 16)
    }

    /// Up to its first zero.
    pub fn text(self, record: &[u8]) -> Option<&[u8]> {
        self.bytes(record)?.split(|byte| *byte == 0).next()
    }
}

pub fn id(format: &str) -> Option<u16> {
    format.lines().find_map(|line| line.strip_prefix("ID:")?.trim().parse().ok())
}
