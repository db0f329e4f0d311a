//! One end of test_service_pairs.py, which describes the two roles.

fn main() -> nearcast::Result<()> {
    let client = nearcast::Client::connect("")?;
    if std::env::args().any(|role| role == "respond") {
        let requests = client.requests("grüße")?;
        println!("ready");
        for request in requests {
            let request = request?;
            match request.data() {
                [] => request.fail("nichts gehört")?,
                data => request.reply(Vec::from_iter(data.iter().rev().copied()))?,
            }
        }
    }
    client.request("grüße", b"\0\n\xff", None)?.iter().for_each(|byte| print!("{byte:02x}"));
    println!("\n{}", client.request("grüße", "", None).unwrap_err());
    Ok(())
}
