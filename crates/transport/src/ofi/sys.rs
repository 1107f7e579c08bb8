//! As much of libfabric's binary interface as is used, at its symbol version 1.3.
//!
//! Tables of calls end at the last one that is used, and `Unused` stands for one that is not.

use std::ffi::{c_char, c_int, c_void};

type Unused = usize;
pub type Context = *mut c_void;

/// Declares constants and structures, and for the tests what the C headers must say of each.
macro_rules! declare {
    (
        $(const $constant:ident: $kind:ty = $value:expr;)*
        $(struct $name:ident = $c_name:literal { $($field:ident: $type:ty,)* })*
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $type,)* })*

        /// C expressions, and the values that are assumed for them.
        #[cfg(test)]
        pub fn assumptions() -> Vec<(String, u64)> {
            let mut all = vec![$((stringify!($constant).to_owned(), $constant as u64),)*];
            $($(
                let (name, field) = ($c_name, stringify!($field).trim_start_matches("r#"));
                let offset = std::mem::offset_of!($name, $field) as u64;
                all.push((format!("offsetof(struct {name}, {field})"), offset));
                let size = size_of::<$type>() as u64;
                all.push((format!("sizeof(((struct {name} *)0)->{field})"), size));
            )*)*
            all
        }
    };
}

declare! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_WRITE: u64 = 1 << 9;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_INJECT_COMPLETE: u64 = 1 << 26;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_LOCAL_COMM: u64 = 1 << 51;
    const FI_REMOTE_COMM: u64 = 1 << 52;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_KEY_NOTAVAIL: u64 = u64::MAX;
    const FI_SOCKADDR: u32 = 1;
    const FI_SOCKADDR_IN6: u32 = 3;
    const FI_MR_BASIC: c_int = 1;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_PROGRESS_MANUAL: c_int = 2;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_RM_ENABLED: c_int = 2;
    const FI_EP_RDM: c_int = 3;
    const FI_CQ_FORMAT_MSG: c_int = 2;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_FD: c_int = 3;
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;
    const FI_EAGAIN: c_int = libc::EAGAIN;
    const FI_EINTR: c_int = libc::EINTR;
    const FI_ENODATA: c_int = libc::ENODATA;
    const FI_ETOOSMALL: c_int = 257;
    const FI_EAVAIL: c_int = 259;

    struct Info = "fi_info" {
        next: *mut Info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: *const u8,
        dest_addr: *const u8,
        handle: *mut Fid,
        tx_attr: *mut TxAttr,
        rx_attr: *mut RxAttr,
        ep_attr: *mut EpAttr,
        domain_attr: *mut DomainAttr,
        fabric_attr: *mut FabricAttr,
    }
    struct TxAttr = "fi_tx_attr" {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        inject_size: usize,
        size: usize,
    }
    struct RxAttr = "fi_rx_attr" {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
    }
    struct EpAttr = "fi_ep_attr" {
        r#type: c_int,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
    }
    struct DomainAttr = "fi_domain_attr" {
        domain: *mut Domain,
        name: *const c_char,
        threading: c_int,
        control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    struct FabricAttr = "fi_fabric_attr" {
        fabric: *mut Fabric,
        name: *const c_char,
        prov_name: *const c_char,
    }

    struct Fid = "fid" {
        fclass: usize,
        context: Context,
        ops: *const Ops,
    }
    struct Ops = "fi_ops" {
        size: usize,
        close: unsafe extern "C" fn(*mut Fid) -> c_int,
        bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut Fid, c_int, *mut c_void) -> c_int,
    }

    struct Fabric = "fid_fabric" {
        fid: Fid,
        ops: *const FabricOps,
    }
    struct FabricOps = "fi_ops_fabric" {
        size: usize,
        domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Context) -> c_int,
        passive_ep: Unused,
        eq_open: Unused,
        wait_open: Unused,
        trywait: unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int,
    }

    struct Domain = "fid_domain" {
        fid: Fid,
        ops: *const DomainOps,
        mr: *const MrOps,
    }
    struct DomainOps = "fi_ops_domain" {
        size: usize,
        av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Context) -> c_int,
        cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Context) -> c_int,
        endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Ep, Context) -> c_int,
    }
    struct MrOps = "fi_ops_mr" {
        size: usize,
        reg: unsafe extern "C" fn(
            *mut Fid, *const u8, usize, u64, u64, u64, u64, *mut *mut Mr, Context,
        ) -> c_int,
    }
    struct Mr = "fid_mr" {
        fid: Fid,
        mem_desc: *mut c_void,
        key: u64,
    }

    struct AvAttr = "fi_av_attr" {
        r#type: c_int,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: *const c_char,
        map_addr: *mut c_void,
        flags: u64,
    }
    struct Av = "fid_av" {
        fid: Fid,
        ops: *const AvOps,
    }
    struct AvOps = "fi_ops_av" {
        size: usize,
        insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Context) -> c_int,
    }

    struct CqAttr = "fi_cq_attr" {
        size: usize,
        flags: u64,
        format: c_int,
        wait_obj: c_int,
        signaling_vector: c_int,
        wait_cond: c_int,
        wait_set: *mut c_void,
    }
    struct Cq = "fid_cq" {
        fid: Fid,
        ops: *const CqOps,
    }
    struct CqOps = "fi_ops_cq" {
        size: usize,
        read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
    }
    struct CqEntry = "fi_cq_msg_entry" {
        op_context: Context,
        flags: u64,
        len: usize,
    }
    struct CqError = "fi_cq_err_entry" {
        op_context: Context,
        flags: u64,
        len: usize,
        buf: *mut c_void,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: *mut c_void,
        err_data_size: usize,
    }

    struct Ep = "fid_ep" {
        fid: Fid,
        ops: Unused,
        cm: *const CmOps,
        msg: *const MsgOps,
        rma: *const RmaOps,
    }
    struct CmOps = "fi_ops_cm" {
        size: usize,
        setname: Unused,
        getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
    }
    struct MsgOps = "fi_ops_msg" {
        size: usize,
        recv: unsafe extern "C" fn(*mut Ep, *mut u8, usize, *mut c_void, u64, Context) -> isize,
        recvv: Unused,
        recvmsg: Unused,
        send: unsafe extern "C" fn(*mut Ep, *const u8, usize, *mut c_void, u64, Context) -> isize,
        sendv: Unused,
        sendmsg: Unused,
        inject: unsafe extern "C" fn(*mut Ep, *const u8, usize, u64) -> isize,
    }
    struct RmaOps = "fi_ops_rma" {
        size: usize,
        read: Unused,
        readv: Unused,
        readmsg: Unused,
        write: Unused,
        writev: Unused,
        writemsg: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
    }
    struct RmaMessage = "fi_msg_rma" {
        msg_iov: *const libc::iovec,
        desc: *mut *mut c_void,
        iov_count: usize,
        addr: u64,
        rma_iov: *const RmaIov,
        rma_iov_count: usize,
        context: Context,
        data: u64,
    }
    struct RmaIov = "fi_rma_iov" {
        addr: u64,
        len: usize,
        key: u64,
    }
}
