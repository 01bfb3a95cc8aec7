//! Fences and syncobjs as file descriptors.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use libc::{EINVAL, ENOENT, ETIME};

use super::client::*;
use super::commands::write_data;
use super::launch::{LEN, Launch, sums};

const SYNC_FILE: u32 = 1;
const SYNCOBJ_IN: u32 = 4;
const SYNCOBJ_OUT: u32 = 5;
const TIMELINE_WAIT: u32 = 8;
const TIMELINE_SIGNAL: u32 = 9;
const WAIT_FOR_SUBMIT: u32 = 2;

impl Client {
    fn syncobj(&self) -> u32 {
        self.ioctl(0xc008_64bf, [0]).unwrap()[0] as u32
    }

    fn export(&self, syncobj: u32, flags: u32) -> Result<OwnedFd, Errno> {
        let [_, fd] = self.ioctl(0xc010_64c1, [pair(syncobj, flags), 0])?;
        Ok(adopt(fd as u32))
    }

    /// Gives a new syncobj that stands for `fd`.
    fn import(&self, fd: &impl AsRawFd, flags: u32) -> Result<u32, Errno> {
        let request = [pair(self.syncobj(), flags), fd.as_raw_fd() as u64];
        Ok(self.ioctl(0xc010_64c2, request)?[0] as u32)
    }

    fn wait_for_syncobj(&self, syncobj: u32, limit: Duration) -> Result<(), Errno> {
        let handles = &raw const syncobj as u64;
        let request = [handles, deadline(limit), pair(1, WAIT_FOR_SUBMIT), 0];
        self.ioctl(0xc020_64c3, request).map(drop)
    }

    /// Submits to this compute queue, with one more chunk.
    fn submit_to(&self, queue: u32, words: &[u32], chunk: Chunk) -> Result<u64, Errno> {
        let (_, mut ib) = self.ib(words);
        ib.1[7] = queue;
        self.submit_chunks(&[ib, chunk])
    }

    /// Submits a job, and gives its sync file.
    fn sync_file_of(&self, queue: u32, words: &[u32]) -> OwnedFd {
        let syncobj = self.syncobj();
        (self.submit_to(queue, words, (SYNCOBJ_OUT, vec![syncobj]))).unwrap();
        self.export(syncobj, SYNC_FILE).unwrap()
    }
}

fn merge(first: &OwnedFd, second: &impl AsRawFd) -> Result<OwnedFd, Errno> {
    let request = [0, 0, 0, 0, second.as_raw_fd() as u64, 0];
    Ok(adopt((ioctl(first, 0xc030_3e03, request)?[4] >> 32) as u32))
}

/// The status of a sync file, and that of each of its fences.
fn statuses(fd: &OwnedFd) -> (i32, Vec<i32>) {
    let mut fences = [[0_i32; 20]; 4];
    let request = [0, 0, 0, 0, 0, 4, fences.as_mut_ptr() as u64];
    let [.., status, count, _] = ioctl(fd, 0xc038_3e04, request).unwrap();
    let each = fences.iter().take(count as usize).map(|fence| fence[16]);
    (status as i32, each.collect())
}

#[test]
fn a_sync_file_becomes_readable_when_its_job_ends() {
    let client = Client::open("gfx1100");
    let target = client.buffer(&[0]);
    assert_eq!(
        client.export(client.syncobj(), SYNC_FILE).err(),
        Some(EINVAL)
    );
    assert_eq!(client.export(99, SYNC_FILE).err(), Some(ENOENT));
    let fd = client.sync_file_of(0, &write_data(target.address, 7));
    let copy = fd.try_clone().unwrap();
    drop(fd);
    // Another export tidies up, and must keep the copy alive.
    let later = client.sync_file_of(0, &[]);
    assert_eq!((poll(&copy, 0), statuses(&copy)), (0, (0, vec![0])));
    client.inspector.set_latency(Duration::ZERO);
    assert_eq!(poll(&copy, 60_000), libc::POLLIN);
    assert_eq!((target.read(1), statuses(&copy)), (vec![7], (1, vec![1])));
    assert_eq!(
        [&later, &copy].map(|fd| poll(fd, 60_000)),
        [libc::POLLIN; 2]
    );
}

#[test]
fn a_sync_file_tells_how_its_job_failed() {
    let client = Client::open("gfx1100");
    let fd = client.sync_file_of(0, &write_data(1 << 32, 7));
    client.finish().unwrap_err();
    assert_eq!((poll(&fd, 0), statuses(&fd).0), (libc::POLLIN, -ETIME));
}

#[test]
fn a_merged_file_keeps_the_latest_job_of_each_queue() {
    let client = Client::open("gfx1100");
    let [first, second, third] = [0, 0, 1].map(|queue| client.sync_file_of(queue, &[]));
    let same_queue = merge(&first, &second).unwrap();
    assert_eq!(statuses(&same_queue), (0, vec![0]));
    assert_eq!(
        statuses(&merge(&same_queue, &third).unwrap()),
        (0, vec![0, 0])
    );
    assert_eq!(merge(&first, &client.file).err(), Some(ENOENT));
    assert_eq!(client.import(&client.file, SYNC_FILE), Err(EINVAL));
    assert_eq!(client.import(&first, 0), Err(EINVAL));
}

#[test]
fn a_job_follows_exactly_the_jobs_of_the_sync_file_that_it_waits_for() {
    let reading_the_first = |choose: fn([OwnedFd; 2]) -> OwnedFd| {
        let client = Client::open("gfx1100");
        let writer = Launch::new(&client, "add");
        let files = [(1, writer.job()), (2, vec![])];
        let fd = choose(files.map(|(queue, words)| client.sync_file_of(queue, &words)));
        let wait = (SYNCOBJ_IN, vec![client.import(&fd, SYNC_FILE).unwrap()]);
        client
            .submit_to(0, &writer.then("add").job(), wait)
            .unwrap();
        client.finish()
    };
    reading_the_first(|[first, _]| first).unwrap();
    reading_the_first(|[first, second]| merge(&second, &first).unwrap()).unwrap();
    let raced = reading_the_first(|[_, second]| second);
    assert_breaks(raced, "unfinished-write", "earlier dispatch");
}

#[test]
fn a_point_of_a_timeline_follows_the_earlier_points_on_other_queues() {
    let client = Client::open("gfx1100");
    let (writer, timeline) = (Launch::new(&client, "add"), client.syncobj());
    let reader = writer.then("add");
    for (queue, words, kind, point) in [
        (1, writer.job(), TIMELINE_SIGNAL, 1),
        (2, vec![], TIMELINE_SIGNAL, 2),
        (0, reader.job(), TIMELINE_WAIT, 2),
    ] {
        let chunk = (kind, vec![timeline, 0, point, 0]);
        client.submit_to(queue, &words, chunk).unwrap();
    }
    client.finish().unwrap();
    assert_eq!(reader.y.read(LEN), sums(2));
}

#[test]
fn a_job_waits_for_a_sync_file_of_another_gpu() {
    let [first, second] = ["gfx1100", "gfx1030"].map(Client::open);
    let fd = first.sync_file_of(0, &[]);
    let wait = (SYNCOBJ_IN, vec![second.import(&fd, SYNC_FILE).unwrap()]);
    let sequence = second.submit_to(0, &[], wait).unwrap();
    let soon = deadline(Duration::from_millis(30));
    assert_eq!(second.wait(sequence, soon), Ok(false));
    first.finish().unwrap();
    second.finish().unwrap();
}

#[test]
fn an_exported_syncobj_is_the_same_object_in_another_file() {
    let [first, second] = ["gfx1100", "gfx1030"].map(Client::open);
    let ours = first.syncobj();
    let theirs = second.import(&first.export(ours, 0).unwrap(), 0).unwrap();
    assert_eq!(second.wait_for_syncobj(theirs, Duration::ZERO), Err(ETIME));
    std::thread::scope(|scope| {
        scope.spawn(move || {
            first.submit_to(0, &[], (SYNCOBJ_OUT, vec![ours])).unwrap();
            first.finish().unwrap();
        });
        let wait = (TIMELINE_WAIT, vec![theirs, WAIT_FOR_SUBMIT, 0, 0]);
        second.submit_to(0, &[], wait).unwrap();
        second.finish().unwrap();
        assert_eq!(second.wait_for_syncobj(theirs, Duration::ZERO), Ok(()));
    });
}

#[test]
fn a_sequence_number_gives_a_sync_file_and_can_be_awaited_among_others() {
    let client = Client::open("gfx1100");
    let name = |sequence| [pair(client.context, COMPUTE), 0, sequence];
    let [first, second] = [(); 2].map(|()| name(client.submit(&[]).unwrap()));
    let answer = client.ioctl(0xc020_6454, [second[0], 0, second[2], 2]);
    let fd = adopt(answer.unwrap()[0] as u32);
    let names = [second, first];
    let wait = |all, until| client.ioctl(0xc018_6452, [names.as_ptr() as u64, pair(2, all), until]);
    assert_eq!((wait(1, 0).unwrap()[0], poll(&fd, 0)), (0, 0));
    assert_eq!(wait(0, FOREVER).unwrap()[0], pair(1, 1));
    assert_eq!(
        (wait(1, FOREVER).unwrap()[0], poll(&fd, 0)),
        (1, libc::POLLIN)
    );
}
