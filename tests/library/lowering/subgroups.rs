//! What `subgroups.comp` must give. lavapipe cannot judge it, as its subgroups have another size.

use super::job::{GROUP, Job, Outcome, UNWRITTEN};

pub fn check(job: &Job, outcome: &Outcome) {
    for (invocation, row) in outcome.rows().enumerate() {
        let size = row[0] as usize;
        assert!(size == 32 || size == 64, "a subgroup has {size} lanes");
        let lane = invocation % size;
        let words = |n| -> Vec<u32> {
            (0..size)
                .map(|other| job.word(invocation - lane + other, n))
                .collect()
        };
        let (x, keys) = (
            words(0),
            words(2).iter().map(|word| word & 3).collect::<Vec<_>>(),
        );
        let lanes = |keep: &dyn Fn(usize) -> bool| -> Vec<usize> {
            (0..size).filter(|&other| keep(other)).collect()
        };

        let mut expected = [size, lane, invocation % GROUP / size, GROUP / size]
            .map(|n| n as u32)
            .to_vec();
        for relation in [usize::eq, usize::lt, usize::le, usize::gt, usize::ge] {
            expected.extend(mask(&lanes(&|other| relation(&other, &lane))));
        }
        expected.extend([
            x[3],
            x[job.word(invocation, 1) as usize % size],
            x[lane ^ 17],
        ]);
        expected.extend([
            lane.checked_sub(2).map_or(0, |up| x[up]),
            x.get(lane + 3).copied().unwrap_or(0),
        ]);
        expected.extend([lane & !3 | 2, lane ^ 1, lane ^ 2, lane ^ 3].map(|other| x[other]));
        expected.extend([sum(&x, lanes(&|other| keys[other] == keys[lane])); 2]);
        expected.extend(mask(&lanes(&|other| {
            (keys[other] == 0) == (keys[lane] == 0)
        })));
        expected.extend(operate(&x, lane, &lanes(&|_| true)));
        if keys[lane] != 0 {
            expected.extend(operate(&x, lane, &lanes(&|other| keys[other] != 0)));
        }
        expected.push(UNWRITTEN);
        assert_eq!(row[..expected.len()], expected, "invocation {invocation}");
    }
}

/// The shader's function of the same name, in `lane`.
fn operate(x: &[u32], lane: usize, active: &[usize]) -> Vec<u32> {
    let all = || active.iter().map(|&other| x[other]);
    let below = || {
        active
            .iter()
            .filter(|&&other| other < lane)
            .map(|&other| x[other])
    };
    let cluster = |size: usize| {
        active
            .iter()
            .copied()
            .filter(move |other| other / size == lane / size)
    };
    let odd: Vec<usize> = active
        .iter()
        .copied()
        .filter(|&other| x[other] % 2 == 1)
        .collect();
    let odd_before = |end| odd.iter().filter(|&&other| other < end).count() as u32;
    let has_multiple = all().any(|x| x % 29 == 0);
    let greatest = all().max().unwrap();
    let double = f64::from(greatest).to_bits();

    let votes = [
        lane == active[0],
        has_multiple,
        !has_multiple,
        all().all(|other| other == x[lane]),
        true,
    ];
    let mut results = votes.map(u32::from).to_vec();
    results.extend(mask(&odd));
    results.extend([
        odd.len() as u32,
        odd_before(lane + 1),
        odd_before(lane),
        x[lane] % 2,
        odd.contains(&5).into(),
        odd[0] as u32,
        odd[odd.len() - 1] as u32,
        x[active[0]],
        all().fold(0, u32::wrapping_add),
        below().fold(x[lane], u32::wrapping_add),
        below().fold(0, u32::wrapping_add),
        sum(x, cluster(8)),
        all().map(|x| x | 1).fold(1, u32::wrapping_mul),
        below()
            .map(u32::cast_signed)
            .fold(i32::MAX, i32::min)
            .cast_unsigned(),
        below()
            .map(u32::cast_signed)
            .fold(i32::MIN, i32::max)
            .cast_unsigned(),
        greatest,
        below().fold(u32::MAX, |a, b| a & b),
        cluster(2).fold(0, |bits, other| bits | x[other]),
        all().fold(0, |a, b| a ^ b),
        odd.len() as u32 % 2,
        all().map(|x| f32::from(x as u8)).sum::<f32>().to_bits(),
        below()
            .map(|x| f32::from(x as u8))
            .fold(f32::INFINITY, f32::min)
            .to_bits(),
        double as u32,
        (double >> 32) as u32,
    ]);
    results
}

fn sum(x: &[u32], lanes: impl IntoIterator<Item = usize>) -> u32 {
    lanes
        .into_iter()
        .map(|lane| x[lane])
        .fold(0, u32::wrapping_add)
}

fn mask(lanes: &[usize]) -> [u32; 4] {
    bytemuck::cast(lanes.iter().map(|lane| 1u128 << lane).sum::<u128>())
}
