-- Rows as format 1 holds them. Every later release must still read these.
PRAGMA application_id = 0x47505544;
PRAGMA user_version = 1;
INSERT INTO hosts VALUES ('0123456789abcdef', 'host');
INSERT INTO races VALUES (7, 'run', 'old', '0123456789abcdef', 1798000000.5, 'gemm', 'm=2,n=3,k=4', '', 'a,b', 'f32', 48, 104,
    'the hash', '', 'manual');
INSERT INTO candidates VALUES (1, 7, 'opengl-spirv', 't64x128-r8x8-s8', NULL, 'GPU', 'hardware', 'driver', 'ok', NULL, 1, 0, 5, 2,
    1000, 1500, 1500, 707, 1950, 80);
INSERT INTO timings VALUES (1, 0, 1000, 900, NULL, 0, NULL, NULL, NULL), (1, 1, 2000, 1900, 0.1, 1, 800, 101, 50);
INSERT INTO fingerprints VALUES (3, 'the devices', 'the drivers', 'the kernels');
INSERT INTO decisions VALUES (7, 'the question', '[2,3,4,104]', 3, NULL, 1.5, 0,
    '[{"path":"opengl-spirv","variant":{"kernel":{"family":"gemm","name":"t64x128-r8x8-s8","values":[16,8,2,2,8]}}},
      {"path":"cpu","variant":{"custom":"mine"}},{"path":"cpu","variant":"default","form":"off"}]');
INSERT INTO blames VALUES ('the suspect', 1798000000, 'it hung');
INSERT INTO preferences VALUES ('the subject', '[2,3,4,104]', '{"family":"gemm","name":"t64x128-r8x8-s8","values":[16,8,2,2,8]}');
INSERT INTO tuning_trials VALUES (1, 'run', NULL, '0123456789abcdef', 1798000000, 'axpy', 'n=9', '', 'x,y', 'f32', 18, 108,
    'the hash', 'GPU', 'hardware', 'driver', 'vulkan', 'time', '{"family":"axpy","name":"g64","values":[64]}', 'ok', NULL,
    '[1500.0,1600.0]', 1550, 'the search');
INSERT INTO overhead_rows VALUES (1, 'run', NULL, '0123456789abcdef', 1798000000, 'GPU', 'hardware', 'driver', 'direct',
    1e6, 9000, 8000, 700, 2, 9000);
INSERT INTO peak_rows VALUES (1, 'run', NULL, '0123456789abcdef', 1798000000, 'GPU', 'hardware', 'driver', 'direct', 9000, 2.5, 3.5);
